//! What a binary resource holds, apart from how it is stored.

use crate::error::{Error, Result};

/// The content of one resource file.
#[derive(Clone)]
pub struct Resource {
    /// The major and minor version of the engine that wrote the file.
    pub engine: [u32; 2],
    /// The number of the file's `uid://` name, or `NO_UID`.
    pub uid: u64,
    /// The `class_name` of the main object's script, if it has one.
    pub script_class: String,
    pub externals: Vec<External>,
    /// The objects that the file itself holds. There is at least one, and the last is the main one.
    pub objects: Vec<Object>,
}

pub const NO_UID: u64 = u64::MAX;

/// A resource in another file.
#[derive(Clone)]
pub struct External {
    pub class: String,
    pub path: String,
    pub uid: u64,
}

/// One object. A property that has its default value is usually left out.
#[derive(Clone, Default)]
pub struct Object {
    /// Its name within the file.
    pub id: String,
    pub class: String,
    pub properties: Vec<(String, Value)>,
}

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(String),
    StringName(String),
    NodePath(String),
    Bytes(Vec<u8>),
    Strings(Vec<String>),
    /// A vector, a colour or the like, or a packed array of such. The tag says which, and `tags` describes each.
    Floats(u32, Vec<f64>),
    Ints(u32, Vec<i64>),
    Array(Vec<Value>),
    Dictionary(Vec<(Value, Value)>),
    /// An index into `Resource::objects`.
    Internal(u32),
    /// An index into `Resource::externals`.
    External(u32),
}

impl Resource {
    /// A resource for this major version of the engine. `objects` must not be empty.
    pub fn new(major_version: u32, objects: Vec<Object>) -> Self {
        Self {
            engine: [major_version, 0],
            uid: NO_UID,
            script_class: String::new(),
            externals: Vec::new(),
            objects,
        }
    }

    pub fn main(&self) -> &Object {
        &self.objects[self.objects.len() - 1]
    }

    pub fn main_mut(&mut self) -> &mut Object {
        self.objects.last_mut().expect("a resource has at least one object")
    }
}

impl Object {
    pub fn new(class: &str) -> Self {
        Self { class: class.into(), ..Self::default() }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.properties.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// Gives a property a value. A property that the object has already keeps its place.
    pub fn set(&mut self, name: &str, value: Value) {
        match self.properties.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.properties.push((name.into(), value)),
        }
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        if let Some(Value::Int(number)) = self.get(name) { Some(*number) } else { None }
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Bool(true))
    }

    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        match self.get(name) {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(self.lacks(name)),
        }
    }

    pub fn ints(&self, name: &str) -> Result<&[i64]> {
        match self.get(name) {
            Some(Value::Ints(_, numbers)) => Ok(numbers),
            _ => Err(self.lacks(name)),
        }
    }

    /// The error for a property that is missing, or has another type than expected.
    pub fn lacks(&self, name: &str) -> Error {
        Error::unsupported(format!("its {} has no usable {name}", self.class.escape_debug()))
    }
}
