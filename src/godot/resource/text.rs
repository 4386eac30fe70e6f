//! Writes a resource of Godot 4 in the text format of `.tres` and `.tscn` files.

use std::fmt::Write;

use super::model::Resource;
use super::scene;
use super::text_writer::{Identifiers, TextWriter, quoted};
use crate::error::{Result, ensure};

impl Resource {
    pub fn is_scene(&self) -> bool {
        self.main().class == "PackedScene"
    }

    pub fn to_text(&self, identifiers: Identifiers) -> Result<String> {
        ensure!(
            self.engine[0] == 4,
            unsupported,
            "only the binary scenes and resources of Godot 4 are converted"
        );
        let mut out = TextWriter { resource: self, identifiers, text: String::new() };
        let mut header = if self.is_scene() {
            "gd_scene".into()
        } else {
            format!("gd_resource type={}", quoted(&self.main().class))
        };
        if !self.script_class.is_empty() {
            header += &format!(" script_class={}", quoted(&self.script_class));
        }
        _ = writeln!(out.text, "[{header} format=3{}]", out.uid_field(self.uid));

        if !self.externals.is_empty() {
            out.text.push('\n');
        }
        for (external, number) in self.externals.iter().zip(1..) {
            let [class, path] = [&external.class, &external.path].map(|text| quoted(text));
            let uid = out.uid_field(external.uid);
            _ = writeln!(out.text, "[ext_resource type={class}{uid} path={path} id=\"{number}\"]");
        }
        for (index, object) in self.objects[..self.objects.len() - 1].iter().enumerate() {
            let id = out.id_of(index)?;
            _ = writeln!(out.text, "\n[sub_resource type={} id={id}]", quoted(&object.class));
            out.stored_properties(&object.properties)?;
        }
        if self.is_scene() {
            scene::write(&mut out)?;
        } else {
            out.text += "\n[resource]\n";
            out.stored_properties(&self.main().properties)?;
        }
        Ok(out.text)
    }
}
