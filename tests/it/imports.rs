//! The program's modules import each other only as the picture in `docs/architecture.md` allows.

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

fn sources() -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    sources
}

/// For each module, the modules that it uses and those that it contains.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources();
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
    sources.iter().map(imports_of).collect()
}

/// The top modules, from the bottom up. One may use those in earlier rows, and none in its own.
const LAYERS: [&str; 18] = [
    "chunked path",
    "error junk",
    "glob limits",
    "disk",
    "format linux merge trace web",
    "image sound",
    FORMATS,
    "layer",
    "tree",
    "engine state",
    "assets",
    "inspect",
    "cook",
    "vfs",
    "mount",
    "serve",
    "cli",
    "fuzzing",
];
const FORMATS: &str = "archive pak volume containers godot valve bethesda";
const ENGINES: &str = "cecal polyphase nwblot godot love";

fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|each| each == word)
}

#[test]
fn a_module_uses_only_those_beneath_it_and_few_know_a_format_or_an_engine() {
    let level = |top: &str| {
        LAYERS
            .iter()
            .position(|row| is_one_of(top, row))
            .unwrap_or_else(|| panic!("{top} has no place in the picture"))
    };
    let mut faults = Vec::new();
    for (module, imported) in imports().iter().filter(|(module, _)| !module.is_empty()) {
        for other in
            imported.iter().filter(|other| other.first().is_some_and(|top| *top != module[0]))
        {
            let is_particular = is_one_of(&other[0], FORMATS)
                || (other[0] == "engine"
                    && other.get(1).is_some_and(|name| is_one_of(name, ENGINES)));
            let may_be_particular = is_one_of(&module[0], "layer engine assets cook cli fuzzing");
            if level(&other[0]) >= level(&module[0]) || (is_particular && !may_be_particular) {
                faults.push(format!("{} uses {}", module.join("::"), other.join("::")));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn the_tree_and_the_file_system_name_no_engine_and_no_lock_is_public() {
    for (module, code) in sources() {
        let is_neutral = module.first().is_some_and(|top| is_one_of(top, "tree vfs format"));
        let lower_case = code.to_lowercase();
        let mut words = lower_case.split(|letter: char| !letter.is_alphanumeric());
        let named = words.find(|word| {
            is_one_of(word, ENGINES) || is_one_of(word, "pak pck pepper peppers volume vpk")
        });
        assert!(!is_neutral || named.is_none(), "{module:?} names {named:?}");
        let is_public_lock = |line: &&str| {
            line.trim_start().split([' ', '(']).next() == Some("pub")
                && line.ends_with(',')
                && (line.contains("Mutex<") || line.contains("RwLock<"))
        };
        assert_eq!(code.lines().find(is_public_lock), None, "{module:?}");
    }
}

#[test]
fn there_is_no_circle_of_imports() {
    let mut imports = imports();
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
    let mut circle = Vec::from_iter(imports.keys().next());
    while let Some(last) = circle.last().filter(|last| !circle[..circle.len() - 1].contains(last)) {
        circle.extend(imports[*last].iter().find(|import| imports.contains_key(*import)));
    }
    assert_eq!(Vec::from_iter(circle.iter().map(|module| module.join("::"))), [""; 0]);
}
