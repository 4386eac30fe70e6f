//! Writes the nodes and connections of a binary scene as the sections of a `.tscn` file.
//!
//! A `PackedScene` keeps all of them in one dictionary, as lists of numbers that index its tables of names,
//! values and node paths.

use std::fmt::Write;

use super::model::{Object, Value};
use super::text_writer::{Identifiers, TextWriter, quoted};
use crate::error::{Error, Result, ensure};
use crate::limits;

/// The keys of that dictionary. The engine needs `id_paths` only to mend a scene whose base was edited.
const KNOWN_KEYS: &str = "names variants node_count nodes conn_count conns node_paths editable_instances version base_scene node_ids id_paths";
const NEWEST_VERSION: i64 = 3;
/// As a class, this marks a node that comes from another scene. As a parent or an owner, it means none.
const NOT_STORED: i64 = 0x7FFF_FFFF;
/// In a node's number this bit marks an index into `node_paths`. In an instance it marks a placeholder, and in a
/// property's name a node path that stands for the node itself.
const FLAG: i64 = 1 << 30;
/// Above these bits, a node's name has its position among its siblings, plus one.
const NAME_BITS: u32 = 18;
/// The flags of a connection that the text format takes for granted.
const PERSISTENT: i64 = 2;

/// The tables of one scene.
struct Scene<'a> {
    names: &'a [String],
    variants: &'a [Value],
    node_paths: &'a [Value],
    /// The path of each node that has been written.
    paths: Vec<String>,
}

fn damaged() -> Error {
    Error::corrupt("its list of nodes is damaged")
}

fn element<T>(table: &[T], index: i64) -> Result<&T> {
    usize::try_from(index).ok().and_then(|index| table.get(index)).ok_or_else(damaged)
}

/// A list of numbers that is read from its start.
struct Numbers<'a>(&'a [i64]);

impl Numbers<'_> {
    fn next(&mut self) -> Result<i64> {
        self.0.split_off_first().copied().ok_or_else(damaged)
    }

    /// Reads a count, and then that many groups of `width` numbers.
    fn list(&mut self, width: usize) -> Result<&[i64]> {
        let count = usize::try_from(self.next()?).map_err(|_| damaged())?;
        self.0.split_off(..count.saturating_mul(width)).ok_or_else(damaged)
    }
}

pub fn write(out: &mut TextWriter) -> Result<()> {
    let bundle = bundle_of(out.resource.main())?;
    let array =
        |key| if let Some(Value::Array(elements)) = bundle.get(key) { &elements[..] } else { &[] };
    let Some(Value::Strings(names)) = bundle.get("names") else {
        return Err(bundle.lacks("names"));
    };
    let version = bundle.int("version").unwrap_or(1);
    ensure!(
        version <= NEWEST_VERSION,
        unsupported,
        "it is a scene of the unknown version {version}"
    );
    let mut scene = Scene {
        names,
        variants: array("variants"),
        node_paths: array("node_paths"),
        paths: Vec::new(),
    };

    let unique_ids = bundle
        .ints("node_ids")
        .ok()
        .filter(|_| out.identifiers == Identifiers::Kept)
        .unwrap_or_default();
    let mut nodes = Numbers(bundle.ints("nodes")?);
    while !nodes.0.is_empty() {
        let base_scene = bundle.int("base_scene").filter(|_| scene.paths.is_empty());
        let unique_id = unique_ids.get(scene.paths.len()).copied().filter(|&id| id != 0);
        scene.write_node(out, &mut nodes, base_scene, unique_id)?;
    }
    let mut connections = Numbers(bundle.ints("conns")?);
    if !connections.0.is_empty() {
        out.text.push('\n');
    }
    while !connections.0.is_empty() {
        scene.write_connection(out, &mut connections, version)?;
    }
    for instance in array("editable_instances") {
        let Value::NodePath(path) = instance else { return Err(damaged()) };
        _ = writeln!(out.text, "\n[editable path={}]", quoted(path));
    }
    Ok(())
}

/// The scene's dictionary, with each key as a property. Anything that the text would lose is an error.
fn bundle_of(main: &Object) -> Result<Object> {
    let Some(Value::Dictionary(pairs)) = main.get("_bundled") else {
        return Err(main.lacks("_bundled"));
    };
    let unknown = |name: &str| {
        Error::unsupported(format!("its scene has {}, which arcfs does not convert", quoted(name)))
    };
    if let Some((name, _)) =
        main.properties.iter().find(|(name, value)| name != "_bundled" && *value != Value::Nil)
    {
        return Err(unknown(name));
    }
    let mut bundle = Object::new("scene");
    for (key, value) in pairs {
        let (Value::String(key) | Value::StringName(key)) = key else { return Err(damaged()) };
        if !KNOWN_KEYS.split(' ').any(|known| known == key) {
            return Err(unknown(key));
        }
        bundle.set(key, value.clone());
    }
    Ok(bundle)
}

impl Scene<'_> {
    fn name(&self, index: i64) -> Result<String> {
        element(self.names, index).map(|name| quoted(name))
    }

    /// The path of the node that a number refers to. It is `None` if the number stands for no node.
    fn path_of(&self, number: i64) -> Result<Option<&str>> {
        if number < 0 || number == NOT_STORED {
            return Ok(None);
        }
        if number & FLAG == 0 {
            return element(&self.paths, number).map(|path| Some(&path[..]));
        }
        match element(self.node_paths, number & !FLAG)? {
            Value::NodePath(path) => Ok(Some(path.strip_prefix("./").unwrap_or(path))),
            _ => Err(damaged()),
        }
    }

    fn write_node(
        &mut self,
        out: &mut TextWriter,
        numbers: &mut Numbers,
        base_scene: Option<i64>,
        unique_id: Option<i64>,
    ) -> Result<()> {
        let parent = self.path_of(numbers.next()?)?;
        let owner = self.path_of(numbers.next()?)?;
        let class = numbers.next()?;
        let name_and_position = numbers.next()?;
        let instance = base_scene.unwrap_or(-1).max(numbers.next()?);
        let properties = numbers.list(2)?.to_vec();
        let groups = numbers.list(1)?;

        let name = element(self.names, name_and_position & ((1 << NAME_BITS) - 1))?;
        let mut header = format!("node name={}", quoted(name));
        if class != NOT_STORED {
            header += &format!(" type={}", self.name(class)?);
        }
        if let Some(parent) = parent {
            header += &format!(" parent={}", quoted(parent));
        }
        if let Some(owner) = owner.filter(|owner| *owner != ".") {
            header += &format!(" owner={}", quoted(owner));
        }
        if let position @ 1.. = name_and_position >> NAME_BITS {
            header += &format!(" index=\"{}\"", position - 1);
        }
        if let Some(id) = unique_id {
            header += &format!(" unique_id={id}");
        }
        let node_properties = properties.chunks(2).filter(|pair| pair[0] & FLAG != 0);
        let node_properties =
            node_properties.map(|pair| self.name(pair[0] & !FLAG)).collect::<Result<Vec<_>>>()?;
        if !node_properties.is_empty() {
            header += &format!(" node_paths=PackedStringArray({})", node_properties.join(", "));
        }
        if !groups.is_empty() {
            let groups =
                groups.iter().map(|&group| self.name(group)).collect::<Result<Vec<_>>>()?;
            header += &format!(" groups=[{}]", groups.join(", "));
        }
        if instance >= 0 {
            let field = if instance & FLAG != 0 { "instance_placeholder" } else { "instance" };
            header +=
                &format!(" {field}={}", out.value(element(self.variants, instance & !FLAG)?)?);
        }
        _ = writeln!(out.text, "\n[{header}]");
        for pair in properties.chunks(2) {
            out.property(element(self.names, pair[0] & !FLAG)?, element(self.variants, pair[1])?)?;
        }

        let path = match parent {
            None => ".".into(),
            Some(".") => name.clone(),
            Some(parent) => format!("{parent}/{name}"),
        };
        limits::check_path_length(path.len())?;
        self.paths.push(path);
        Ok(())
    }

    fn write_connection(
        &self,
        out: &mut TextWriter,
        numbers: &mut Numbers,
        version: i64,
    ) -> Result<()> {
        let from = quoted(self.path_of(numbers.next()?)?.ok_or_else(damaged)?);
        let to = quoted(self.path_of(numbers.next()?)?.ok_or_else(damaged)?);
        let signal = self.name(numbers.next()?)?;
        let method = self.name(numbers.next()?)?;
        let flags = numbers.next()?;
        let binds = numbers.list(1)?.iter().map(|&index| out.value(element(self.variants, index)?));
        let binds = binds.collect::<Result<Vec<_>>>()?;
        let unbinds = if version >= 3 { numbers.next()? } else { 0 };

        let mut header = format!("connection signal={signal} from={from} to={to} method={method}");
        if flags != PERSISTENT {
            header += &format!(" flags={flags}");
        }
        if unbinds != 0 {
            header += &format!(" unbinds={unbinds}");
        }
        if !binds.is_empty() {
            header += &format!(" binds=[{}]", binds.join(", "));
        }
        _ = writeln!(out.text, "[{header}]");
        Ok(())
    }
}
