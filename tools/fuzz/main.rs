//! Fuzzes the parser that `FUZZ_TARGET` names. It shares its first inputs with the mutation test.

#![no_main]
#![allow(dead_code, reason = "the included modules have other users too")]

#[path = "../../tests/it/support/build.rs"]
mod build;
#[path = "../../tests/it/support/fuzzing.rs"]
mod fuzzing;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

static TARGET: LazyLock<String> = LazyLock::new(|| env::var("FUZZ_TARGET").expect("`run` sets it"));

/// Valid inputs for the targets that the mutation test lacks.
const TEXT_SEEDS: [(&str, &str); 9] = [
    ("references", r#"{"buffers":[{"uri":"a%20b.bin"}],"map":"maps/a.png"}"#),
    ("references", "mtllib a.mtl\nusemtl x\nmap_Kd -s 1 1 1 a.png\nname,icon\nx,ui/x.png\n"),
    ("references", "[ext_resource path=\"res://a.png\"]\npreload('res://b.gd') -- [[c/d.ogg]]"),
    ("references", "glTF\x02\0\0\0\x24\0\0\0\x10\0\0\0JSON{\"uri\":\"ab.bin\"}"),
    ("references", "RSRC\0\0\0\0\x0c\0\0\0res://a.png\0"),
    (
        "fomod",
        r#"<config><requiredInstallFiles><folder source="a\b" destination="c"/></requiredInstallFiles></config>"#,
    ),
    (
        "fomod",
        r#"<config><installStep name="s"><group name="g" type="SelectAll"><plugin name="p"><files><file source="a"/></files></plugin></group></installStep></config>"#,
    ),
    ("list", "# a\r\ninto: Data\nencoding: gbk\n'a b.zip/x -> y' # c\nloose:~/m\\n\nplugins:\n"),
    ("list", "+a\n-b\n*c\n+d_separator\n"),
];

/// Puts the valid inputs into the target's corpus, before libFuzzer reads that.
fn seed() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = here.join("corpus").join(&*TARGET);
    let own = TEXT_SEEDS.iter().filter(|(target, _)| *target == *TARGET);
    let mut seeds: Vec<Vec<u8>> = own.map(|(_, text)| text.as_bytes().into()).collect();
    if seeds.is_empty() {
        seeds = fuzzing::seeds(&TARGET, &here.join("../../tests/fixtures"));
    }
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| {
    arcfs::fuzzing::parse(&TARGET, &fuzzing::mended(&TARGET, input));
});
