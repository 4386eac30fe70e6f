//! Writes a binary resource. It is not compressed, and is in the oldest format of its major version, which
//! every later engine of that version reads.

use super::model::{Resource, Value};
use super::tags::{self, Number};
use crate::error::{Error, Result, ensure};

const OLD_FORMAT: u32 = 3;
const FORMAT: u32 = 4;

#[derive(Default)]
struct Writer(Vec<u8>);

impl Resource {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let is_old = self.engine[0] < 4;
        let mut out = Writer(tags::MAGIC.into());
        for word in [0, 0, self.engine[0], 0, if is_old { OLD_FORMAT } else { FORMAT }] {
            out.u32(word);
        }
        out.string(&self.main().class);
        out.u64(0);
        if is_old {
            out.0.extend([0; tags::OLD_RESERVED]);
        } else {
            out.u32(tags::HAS_NAMED_IDS | tags::HAS_UIDS);
            out.u64(self.uid);
            out.0.extend([0; tags::RESERVED]);
        }

        // Each property gets a name of its own in the table, in the order in which they are written.
        let names: Vec<_> = self.objects.iter().flat_map(|object| &object.properties).collect();
        out.count(names.len());
        for (name, _) in &names {
            out.string(name);
        }
        out.count(self.externals.len());
        for external in &self.externals {
            out.string(&external.class);
            out.string(&external.path);
            if !is_old {
                out.u64(external.uid);
            }
        }
        out.count(self.objects.len());
        let mut offset_positions = Vec::new();
        for number in 1..=self.objects.len() {
            out.string(&format!("{}{number}", tags::LOCAL_PREFIX));
            offset_positions.push(out.0.len());
            out.u64(0);
        }

        let mut name_index = 0;
        for (object, position) in self.objects.iter().zip(offset_positions) {
            let offset = (out.0.len() as u64).to_le_bytes();
            out.0[position..][..offset.len()].copy_from_slice(&offset);
            out.string(&object.class);
            out.count(object.properties.len());
            for (_, value) in &object.properties {
                out.u32(name_index);
                out.value(value)?;
                name_index += 1;
            }
        }
        out.0.extend(tags::MAGIC);
        ensure!(
            i32::try_from(out.0.len()).is_ok(),
            unsupported,
            "it is over Godot's limit of 2 GiB"
        );
        Ok(out.0)
    }
}

impl Writer {
    fn u32(&mut self, number: u32) {
        self.0.extend(number.to_le_bytes());
    }

    fn u64(&mut self, number: u64) {
        self.0.extend(number.to_le_bytes());
    }

    fn count(&mut self, count: usize) {
        self.u32(count as u32);
    }

    fn string(&mut self, text: &str) {
        self.count(text.len() + 1);
        self.0.extend(text.bytes().chain([0]));
    }

    fn value(&mut self, value: &Value) -> Result<()> {
        let tag = match value {
            Value::Nil => tags::NIL,
            Value::Bool(_) => tags::BOOL,
            Value::Int(_) => tags::INT64,
            Value::Float(_) => tags::FLOAT64,
            Value::String(_) => tags::STRING,
            Value::StringName(_) => tags::STRING_NAME,
            Value::Bytes(_) => tags::BYTE_ARRAY,
            Value::Strings(_) => tags::STRING_ARRAY,
            Value::Floats(tag, _) | Value::Ints(tag, _) => *tag,
            Value::Array(_) => tags::ARRAY,
            Value::Dictionary(_) => tags::DICTIONARY,
            Value::Internal(_) | Value::External(_) => tags::OBJECT,
            Value::NodePath(_) => {
                return Err(Error::unsupported("it holds a node path, which arcfs does not write"));
            }
        };
        self.u32(tag);
        match value {
            Value::Nil | Value::NodePath(_) => {}
            Value::Bool(is_true) => self.u32((*is_true).into()),
            Value::Int(number) => self.u64(*number as u64),
            Value::Float(number) => self.u64(number.to_bits()),
            Value::String(text) | Value::StringName(text) => self.string(text),
            Value::Bytes(bytes) => {
                self.count(bytes.len());
                self.0.extend(bytes);
                self.0.extend(&[0; 3][..bytes.len().next_multiple_of(4) - bytes.len()]);
            }
            Value::Strings(texts) => {
                self.count(texts.len());
                for text in texts {
                    self.string(text);
                }
            }
            Value::Floats(_, numbers) => {
                let width = self.start_numbers(tag, numbers.len());
                for &number in numbers {
                    match width {
                        Number::F64 => self.u64(number.to_bits()),
                        _ => self.u32((number as f32).to_bits()),
                    }
                }
            }
            Value::Ints(_, numbers) => {
                let width = self.start_numbers(tag, numbers.len());
                for &number in numbers {
                    match width {
                        Number::I64 => self.u64(number as u64),
                        _ => self.u32(number as u32),
                    }
                }
            }
            Value::Array(elements) => {
                self.count(elements.len());
                elements.iter().try_for_each(|element| self.value(element))?;
            }
            Value::Dictionary(pairs) => {
                self.count(pairs.len());
                pairs
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .try_for_each(|part| self.value(part))?;
            }
            Value::Internal(index) => {
                self.u32(tags::INTERNAL_OBJECT);
                self.u32(*index);
            }
            Value::External(index) => {
                self.u32(tags::EXTERNAL_OBJECT);
                self.u32(*index);
            }
        }
        Ok(())
    }

    /// Writes the count of an array's elements, and returns the type of the numbers.
    fn start_numbers(&mut self, tag: u32, count: usize) -> Number {
        let numeric = tags::numeric(tag).expect("such a value is only made with a numeric tag");
        if numeric.is_array {
            self.count(count / numeric.width);
        }
        numeric.number
    }
}
