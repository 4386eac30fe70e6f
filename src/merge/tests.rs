use serde_json::{Value, json};

use super::{Text, merge, rebase};

fn text(content: &str) -> Text {
    Text::new(content.into()).unwrap()
}

/// The merged text, or the place of the first clash.
fn merged(path: &str, original: &str, versions: &[&str]) -> Result<String, String> {
    let versions: Vec<_> = versions.iter().map(|version| text(version)).collect();
    let outcome = merge(path.as_bytes(), &text(original), &versions);
    match outcome.clashes.first() {
        Some(clash) => Err(clash.place.clone()),
        None => Ok(String::from_utf8(outcome.content).unwrap()),
    }
}

#[track_caller]
fn check(path: &str, cases: &[(&str, &str, &str, Result<&str, &str>)]) {
    for &(original, a, b, expected) in cases {
        let outcome = merged(path, original, &[a, b]);
        assert_eq!(outcome.as_deref().map_err(String::as_str), expected, "{a:?} and {b:?}");
    }
}

#[test]
fn json_merges_by_key_and_keeps_its_spelling() {
    check(
        "any",
        &[
            (
                "{\"z\": 1.50, \"é\": 1,\r\n \"a\": 2}",
                r#"{"a":2,"z":1.5,"\u00e9":1e3,"n":[
]}"#,
                r#"{"z":1.5,"é":1,"a":3}"#,
                Ok("{\"z\": 1.50, \"é\": 1e3,\r\n \"a\": 3, \"n\":[\r\n]}"),
            ),
            ("[1]", "[1,2]", "[1,3,4]", Ok("[1,2,3,4]")),
            ("[]", "[2]", "[2,3]", Ok("[2,3]")),
            ("[0,0,0]", "[1,0,0]", "[0,2,0]", Ok("[1,2,0]")),
            (r#"{"a":1,"b":2}"#, r#"{"b":2}"#, r#"{"a":1}"#, Ok("{}")),
            (
                r#"[{"id":1,"a":1,"b":1}]"#,
                r#"[{"id":1,"a":2,"b":1},{"id":2}]"#,
                r#"[{"id":1,"a":1,"b":2}]"#,
                Ok(r#"[{"id":1,"a":2,"b":2},{"id":2}]"#),
            ),
            (
                r#"[{"id":1,"a":1}]"#,
                r#"[{"id":2,"a":1}]"#,
                r#"[{"id":1,"a":2}]"#,
                Err("the key [0]"),
            ),
            (r#"{"p":{"hp":1}}"#, r#"{"p":{"hp":2}}"#, r#"{"p":{"hp":3}}"#, Err("the key p.hp")),
            (r#"{"p":{"hp":1}}"#, "{}", r#"{"p":{"hp":3}}"#, Err("the key p")),
            ("{}", r#"{"n":1}"#, r#"{"n":2}"#, Err("the key n")),
            (
                r#"{"a":1,"a":2}"#,
                r#"{"a":1,"a":3}"#,
                r#"{"a":1,"a":2,"b":1}"#,
                Err("the whole value"),
            ),
            (
                "[9007199254740992]",
                "[9007199254740993]",
                "[9007199254740992,1]",
                Ok("[9007199254740993,1]"),
            ),
            ("[ // c\n1,\n2\n]", "[ // c\n3,\n2\n]", "[ // c\n1,\n4\n]", Ok("[ // c\n3,\n4\n]")),
            (
                "{\n // prices\n \"a\": 1 // one\n}",
                "{\n // prices\n \"a\": 1, // one\n \"c\": 3 // three\n}",
                "{\n // prices\n \"a\": 1, // one\n // four\n \"d\": 4\n}",
                Ok("{\n // prices\n \"a\": 1, // one\n \"c\": 3, // three\n // four\n \"d\": 4\n}"),
            ),
            ("[1, // one\n]", "[1, // one\n2,\n]", "[1,3]", Ok("[1, // one\n2,\n3,\n]")),
            (
                r#"{"a":["x"],"b":[],"c":[]}"#,
                r#"{"a":[],"b":["x"],"c":[]}"#,
                r#"{"a":[],"b":[],"c":["x"]}"#,
                Err("the place of a value that one of them has moved"),
            ),
            (
                "[[0,0],[5,1],[7,3]]",
                "[[0,0],[6,1],[7,3]]",
                "[[1,0],[5,1],[7,3]]",
                Ok("[[1,0],[6,1],[7,3]]"),
            ),
        ],
    );
}

#[test]
fn text_merges_by_line_in_the_originals_style() {
    check(
        "a.lua",
        &[
            ("\u{feff}a\r\nb", "A\nb\n", "a\nB\nc\n", Ok("\u{feff}A\r\nB\r\nc")),
            ("f\nend\n", "f\nend\ng\nend\n", "f\nend\nh\nend", Ok("f\nend\ng\nend\nh\nend\n")),
            ("a\nb\nc\n", "a\nB\nc\n", "a\nB\nC\n", Ok("a\nB\nC\n")),
            ("a\nb\n", "a\nx\ny\n", "a\nz\nw\n", Err("line 2")),
            ("a\nb\nc\n", "c\n", "a\nx\nb\nc\n", Err("line 2")),
            ("a\nb\nc\nd\n", "a\nd\n", "a\nb\n", Err("line 3")),
            ("a\nf(1)\n", "a\nf(1)\nx\n", "a\nf(2)\ny\n", Ok("a\nf(2)\nx\ny\n")),
            ("f(1)\nz\n", "f(2)\nx\nz\n", "f(1)\nx\nz\n", Ok("f(2)\nx\nz\n")),
            (
                "[V]\nw=1\n",
                "[V]\nfov=9\nw=1\n",
                "[V]\nw=1\nfov = 7\n",
                Err("what the new line `fov = 7` sets"),
            ),
            (
                "[V]\nw=1\n",
                "[V]\nw=1\n[A]\nx=1\n",
                "[V]\nw=1\nx=2\n",
                Ok("[V]\nw=1\nx=2\n[A]\nx=1\n"),
            ),
            ("t = {\n a\n}\n", "t = {\n a,\n b\n}\n", "t = {\n a,\n c\n}\n", Err("line 3")),
            (
                "if a then\n f()\nend\n",
                "if a then\n f()\nend\ng()\n",
                "if a then\n f()\nelse\n h()\nend\n",
                Ok("if a then\n f()\nelse\n h()\nend\ng()\n"),
            ),
        ],
    );
}

#[test]
fn a_table_merges_by_cell() {
    check(
        "a.csv",
        &[
            (
                "n;a;b\nx;1;\"1;\n1\"\n",
                "n;a;b\nx;2;\"1;\n1\"\ny;0;0\n",
                "\"n\";a;b\r\nx;1;3\r\n",
                Ok("n;a;b\nx;2;3\ny;0;0\n"),
            ),
            ("n,a\nx,1\n", "n,a\nx,2\n", "n,a\nx,3\n", Err("line 2")),
            ("n,a\nx,1\n", "n,a,b\nx,1,1\n", "n,a\nx,1\ny,2\n", Err("its columns")),
            ("n,a,b\nx,1,1\n", "n,b,a\nx,1,1\n", "n,a,b\nx,2,1\n", Err("its columns")),
            (
                "# p\naxe;2,5\nbow;1,5\n",
                "# p\naxe;2,5\nbow;3,5\n",
                "# p\naxe;2,5\nbow;1,9\n",
                Err("line 3"),
            ),
            (
                "n,a,\rx,1,\r\ry,1,",
                "n,a,\nx,2,\n\ny,1,\n",
                "n,a,\r\nx,1,\r\n\r\ny,1,3",
                Ok("n,a,\rx,2,\r\ry,1,3"),
            ),
        ],
    );
}

#[test]
fn a_change_is_carried_onto_an_update() {
    let carried = rebase(b"", &text("a\nb\n"), &text("A\r\nb\r\n"), text("a\nB\n"));
    assert_eq!(carried.unwrap(), b"A\r\nB\r\n");
    assert_eq!(rebase(b"", &text("a"), &text("b"), text("c")).unwrap_err(), "line 1");
}

#[test]
fn edits_to_separate_lines_all_survive_in_any_order() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_repetitive = seed % 2 == 0;
        let line = |at: usize| if is_repetitive { "same\n".into() } else { format!("line {at}\n") };
        let original: Vec<String> = (0..30).map(line).collect();
        let mut expected = original.clone();
        let mut versions = vec![original.clone(); 3];
        for (at, line) in expected.iter_mut().enumerate() {
            // With a line untouched between two edits, it is plain which line each one means.
            let Some(version) =
                versions.get_mut(random.usize(..5)).filter(|_| is_repetitive || at % 2 == 0)
            else {
                continue;
            };
            *line = match random.u8(..if is_repetitive { 1 } else { 3 }) {
                0 => format!("changed {at}\n"),
                1 => String::new(),
                _ => format!("{line}added {at}\n"),
            };
            version[at].clone_from(line);
        }
        let mut versions: Vec<_> = versions.iter().map(|lines| lines.concat()).collect();
        random.shuffle(&mut versions);
        let versions: Vec<_> = versions.iter().map(String::as_str).collect();
        assert_eq!(merged("", &original.concat(), &versions), Ok(expected.concat()), "seed {seed}");
    }
}

#[test]
fn the_differences_of_long_lists_rebuild_the_new_one_and_stay_small() {
    for (seed, kinds) in [(0, 2), (1, 3), (2, 50), (3, 5_000), (4, u32::MAX)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let old: Vec<_> = (0..20_000).map(|_| random.u32(..kinds)).collect();
        let mut new = old.clone();
        for _ in 0..100 {
            let at = random.usize(..new.len() - 3);
            new.splice(at..at + random.usize(..3), [random.u32(..kinds)]);
        }
        let found = super::hunks(&old, &new);
        let mut rebuilt = old.clone();
        for hunk in found.iter().rev() {
            rebuilt.splice(hunk.old.clone(), new[hunk.new.clone()].iter().copied());
        }
        assert_eq!(rebuilt, new, "seed {seed}");
        let size: usize = found.iter().map(|hunk| hunk.old.len() + hunk.new.len()).sum();
        assert!(size <= 300, "seed {seed}: {size}");
    }
}

fn any_value(random: &mut fastrand::Rng, depth: u8) -> Value {
    let count = random.usize(..4);
    match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => json!(random.u8(..3)),
        1 => json!(random.choice(["a", "\"é\n"])),
        2 => (0..count).map(|_| any_value(random, depth - 1)).collect(),
        _ => (0..count)
            .map(|_| (random.choice(["id", "name", "x"]).unwrap(), any_value(random, depth - 1)))
            .collect(),
    }
}

fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    let inner = match value {
        _ if random.u8(..5) == 0 => None,
        Value::Array(items) if random.u8(..3) == 0 => {
            return items.insert(random.usize(..=items.len()), any_value(random, 1));
        }
        Value::Array(items) => random.choice(items.iter_mut()),
        Value::Object(members) => random.choice(members.values_mut()),
        _ => None,
    };
    match inner {
        Some(inner) => mutate(inner, random),
        None => *value = any_value(random, 2),
    }
}

#[test]
fn json_stays_valid_and_edits_to_separate_keys_all_survive() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let original: Value =
            (0..3).map(|key| (key.to_string(), any_value(&mut random, 3))).collect();
        let mut expected = original.clone();
        let mut separate = Vec::new();
        let mut overlapping = Vec::new();
        for key in ["0", "1", "2"] {
            let mut version = original.clone();
            mutate(&mut version[key], &mut random);
            mutate(&mut version[key], &mut random);
            expected[key] = version[key].clone();
            separate.push(text(&format!("{version:#}")));
            mutate(&mut version["0"], &mut random);
            overlapping.push(text(&version.to_string()));
        }
        random.shuffle(&mut separate);
        let parse = |versions: &[Text]| {
            serde_json::from_slice::<Value>(
                &merge(b"", &text(&original.to_string()), versions).content,
            )
        };
        assert_eq!(parse(&separate).unwrap(), expected, "seed {seed}");
        assert!(parse(&overlapping).is_ok(), "seed {seed}");
    }
}

#[test]
fn one_name_that_both_define_in_different_ways_is_a_clash() {
    let additions = [
        ("  (digger 5)\n", "  (digger 20)\n"),
        ("function heal(amount)\n  go()\nend\n", "function heal(player, amount)\n  stop()\nend\n"),
        ("tool(\"pick\", {\n  uses = 1,\n})\n", "tool('pick', {\n  uses = 2,\n})\n"),
    ];
    for (ours, theirs) in additions {
        let base = "(actions\n  (basher 1)\n";
        let place =
            merged("a", base, &[&format!("{base}{ours}"), &format!("{base}{theirs}")]).unwrap_err();
        assert!(place.starts_with("what the new line"), "{place}");
    }
}
