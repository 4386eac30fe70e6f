//! No module of the program imports one that imports it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type Module = Vec<String>;

/// Each module's source, less its tests and comments.
fn read(folder: &Path, module: &[String], sources: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = [module, &[name.into()]].concat();
        if path.is_dir() {
            read(&path, &inner, sources);
        } else if !["main", "tests", "testing"].contains(&name) {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            sources.insert(
                if ["mod", "lib"].contains(&name) { module.into() } else { inner },
                code.join("\n"),
            );
        }
    }
}

/// The paths at the start of `text`, with braces expanded, and the text after them.
fn paths(text: &str) -> (Vec<Module>, &str) {
    let mut text = text.trim_start();
    if let Some(inner) = text.strip_prefix('{') {
        let mut all = Vec::new();
        text = inner;
        while !text.trim_start().starts_with('}') {
            let (found, rest) = paths(text);
            all.extend(found);
            text = rest[rest.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return (all, &text.trim_start()[1..]);
    }
    let (word, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap());
    let (tails, rest) = rest.strip_prefix("::").map_or((vec![vec![]], rest), paths);
    (tails.into_iter().map(|tail| [vec![word.into()], tail].concat()).collect(), rest)
}

fn paths_after(code: &str, start: &str) -> Vec<Module> {
    code.match_indices(start).flat_map(|(at, _)| paths(&code[at + start.len()..]).0).collect()
}

/// The module that defines what `path` names, through any `pub use`.
fn resolve(mut module: Module, path: &[String], sources: &BTreeMap<Module, String>) -> Module {
    for word in path.iter().filter(|word| *word != "self") {
        let inner = [&module[..], std::slice::from_ref(word)].concat();
        if word == "super" {
            module.pop();
        } else if sources.contains_key(&inner) {
            module = inner;
        } else {
            let exports = paths_after(&sources[&module], "pub use ");
            let export =
                exports.iter().find(|export| export.len() > 1 && export.last() == Some(word));
            return export.map_or(module.clone(), |export| resolve(module, export, sources));
        }
    }
    module
}

#[test]
fn there_is_no_circle_of_imports() {
    let mut sources = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    let imports_of = |(module, code): (&Module, &String)| {
        let parent = module[..module.len().saturating_sub(1)].to_vec();
        let from = |start, base: &Module| {
            Vec::from_iter(
                paths_after(code, start).iter().map(|path| resolve(base.clone(), path, &sources)),
            )
        };
        let children =
            sources.keys().filter(|other| other.split_last().is_some_and(|(_, up)| up == module));
        let all = from("crate::", &vec![])
            .into_iter()
            .chain(from(" super::", &parent))
            .chain(from("(super::", &parent));
        (module.clone(), all.chain(children.cloned()).filter(|other| other != module).collect())
    };
    let mut imports: BTreeMap<Module, BTreeSet<Module>> = sources.iter().map(imports_of).collect();
    assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 500);
    // What imports nothing that is left, or is imported by nothing that is left, is in no circle.
    loop {
        let before = imports.clone();
        imports.retain(|module, own| {
            own.iter().any(|import| before.contains_key(import))
                && before.values().any(|all| all.contains(module))
        });
        if imports.len() == before.len() {
            break;
        }
    }
    assert_eq!(Vec::from_iter(imports.keys().map(|module| module.join("::"))), [""; 0]);
}
