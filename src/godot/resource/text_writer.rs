//! Spells values and properties as `.tres` and `.tscn` files do.

use std::fmt::Write;

use super::model::{Resource, Value};
use super::tags::{self, Number};
use crate::error::{Error, Result, ensure};
use crate::godot::bytes::LARGEST_DECOMPRESSED;
use crate::godot::uid;

/// Whether a text has the names and numbers that the editor makes up anew at each export.
#[derive(Clone, Copy, PartialEq)]
pub enum Identifiers {
    Kept,
    /// They are left out or numbered in order, so that two exports of one source give the same text.
    Normalised,
}

/// A text that is being written.
pub struct TextWriter<'a> {
    pub resource: &'a Resource,
    pub identifiers: Identifiers,
    pub text: String,
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\r', "\\r"))
}

/// `is_single` is set if the number has only the precision of an `f32`, which takes fewer digits.
fn float(number: f64, is_single: bool) -> String {
    match number {
        f64::INFINITY => "inf".into(),
        f64::NEG_INFINITY => "inf_neg".into(),
        _ if number.is_nan() => "nan".into(),
        _ if is_single => format!("{:?}", number as f32),
        _ => format!("{number:?}"),
    }
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

impl TextWriter<'_> {
    pub fn uid_field(&self, number: u64) -> String {
        let name = uid::name(number).filter(|_| self.identifiers == Identifiers::Kept);
        name.map_or(String::new(), |name| format!(" uid=\"{name}\""))
    }

    /// The quoted id of an object other than the main one.
    pub fn id_of(&self, index: usize) -> Result<String> {
        let others = &self.resource.objects[..self.resource.objects.len() - 1];
        let object = others
            .get(index)
            .ok_or_else(|| Error::unsupported("it refers to an object that text cannot name"))?;
        if self.identifiers == Identifiers::Kept && !object.id.is_empty() {
            return Ok(quoted(&object.id));
        }
        let earlier = others[..index].iter().filter(|other| other.class == object.class).count();
        Ok(quoted(&format!("{}_{}", object.class, earlier + 1)))
    }

    /// The binary format stores a script for every object, and the text format only where there is one.
    pub fn stored_properties(&mut self, properties: &[(String, Value)]) -> Result<()> {
        let mut shown =
            properties.iter().filter(|(name, value)| name != "script" || *value != Value::Nil);
        shown.try_for_each(|(name, value)| self.property(name, value))
    }

    pub fn property(&mut self, name: &str, value: &Value) -> Result<()> {
        let is_plain = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_graphic() && !b"=\";[]".contains(&byte));
        let name = if is_plain { name.into() } else { quoted(name) };
        let value = self.value(value)?;
        _ = writeln!(self.text, "{name} = {value}");
        // Many nodes can share one large value, so the text could otherwise grow without bound.
        ensure!(
            self.text.len() <= LARGEST_DECOMPRESSED,
            unsupported,
            "its text is over the limit of 512 MiB"
        );
        Ok(())
    }

    pub fn value(&self, value: &Value) -> Result<String> {
        let numeric =
            |tag| tags::numeric(tag).expect("such a value is only made with a numeric tag");
        Ok(match value {
            Value::Nil => "null".into(),
            Value::Bool(is_true) => is_true.to_string(),
            Value::Int(number) => number.to_string(),
            Value::Float(number) => float(*number, false),
            Value::String(text) => quoted(text),
            Value::StringName(text) => format!("&{}", quoted(text)),
            Value::NodePath(text) => format!("NodePath({})", quoted(text)),
            Value::Bytes(bytes) => {
                let mut text = "PackedByteArray(".to_string();
                for (index, byte) in bytes.iter().enumerate() {
                    _ = write!(text, "{}{byte}", if index == 0 { "" } else { ", " });
                }
                text + ")"
            }
            Value::Strings(texts) => {
                format!("PackedStringArray({})", joined(texts.iter().map(|text| quoted(text))))
            }
            Value::Ints(tag, numbers) => {
                format!("{}({})", numeric(*tag).name, joined(numbers.iter().map(i64::to_string)))
            }
            Value::Floats(tag, numbers) => {
                let is_single = numeric(*tag).number == Number::F32;
                let without_point = |text: String| {
                    text.strip_suffix(".0")
                        .filter(|whole| *whole != "-0")
                        .map_or(text.clone(), Into::into)
                };
                format!(
                    "{}({})",
                    numeric(*tag).name,
                    joined(numbers.iter().map(|&number| without_point(float(number, is_single))))
                )
            }
            Value::Array(elements) => {
                let elements = elements.iter().map(|element| self.value(element));
                format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(", "))
            }
            Value::Dictionary(pairs) if pairs.is_empty() => "{}".into(),
            Value::Dictionary(pairs) => {
                let lines = pairs.iter().map(|(key, value)| {
                    Ok(format!("{}: {}", self.value(key)?, self.value(value)?))
                });
                format!("{{\n{}\n}}", lines.collect::<Result<Vec<_>>>()?.join(",\n"))
            }
            Value::Internal(index) => format!("SubResource({})", self.id_of(*index as usize)?),
            Value::External(index) => {
                ensure!(
                    (*index as usize) < self.resource.externals.len(),
                    corrupt,
                    "it refers to a file that it does not list"
                );
                format!("ExtResource(\"{}\")", index + 1)
            }
        })
    }
}
