//! Merges random edits to lists of look-alike records, and compares each result with a merge by key.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Text, merge};

const FIELDS: [&str; 3] = ["kind", "hp", "cost"];

#[derive(Clone, Debug, PartialEq)]
struct Record {
    key: String,
    values: [u8; 3],
}

fn record(key: String, random: &mut Rng) -> Record {
    Record { key, values: [(); 3].map(|()| random.u8(..3)) }
}

/// Edits, adds, deletes, moves or swaps one or two records. Returns whether it has moved any.
fn change(records: &mut Vec<Record>, side: char, random: &mut Rng) -> bool {
    let mut has_moved = false;
    for step in 0..random.usize(1..=2) {
        let at = random.usize(..records.len());
        let other = random.usize(..records.len());
        match random.u8(..5) {
            0 => records[at].values[random.usize(..3)] = random.u8(..6),
            1 => {
                // Now and then both sides think of the same new key.
                let author = if random.u8(..4) == 0 { 'n' } else { side };
                records.insert(
                    random.usize(..=records.len()),
                    record(format!("{author}{step}"), random),
                );
            }
            2 => _ = records.remove(at),
            3 => {
                let moved = records.remove(at);
                records.insert(other, moved);
                has_moved = true;
            }
            _ => {
                records.swap(at, other);
                has_moved = true;
            }
        }
    }
    has_moved
}

fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// The right records by their keys, or `None` if the two sides contradict each other.
fn merge_by_key(versions: [&[Record]; 3]) -> Option<BTreeMap<String, [u8; 3]>> {
    let mut merged = BTreeMap::new();
    for key in versions.into_iter().flatten().map(|record| &record.key) {
        let found =
            versions.map(|list| list.iter().find(|own| own.key == *key).map(|own| own.values));
        let values = match found {
            [Some(base), Some(ours), Some(theirs)] => {
                let field = |at: usize| pick(base[at], ours[at], theirs[at]);
                Some([field(0)?, field(1)?, field(2)?])
            }
            [base, ours, theirs] => pick(base, ours, theirs)?,
        };
        merged.extend(values.map(|values| (key.clone(), values)));
    }
    Some(merged)
}

/// One way to write the records. `K` and `V` stand for a field's name and value.
struct Format {
    path: &'static str,
    around: (&'static str, &'static str),
    around_record: (&'static str, &'static str),
    field: &'static str,
    between_fields: &'static str,
    between_records: &'static str,
}

#[rustfmt::skip]
const FORMATS: [Format; 7] = [
    Format { path: "a.json", around: ("[", "]"), around_record: ("{", "}"), field: "\"K\": \"V\"", between_fields: ", ", between_records: ",\n" },
    Format { path: "a.csv", around: ("TITLES\n", ""), around_record: ("", "\n"), field: "V", between_fields: ",", between_records: "" },
    Format { path: "a.lua", around: ("return {\n", "}\n"), around_record: ("  {\n", "  },\n"), field: "    K = \"V\",\n", between_fields: "", between_records: "" },
    Format { path: "b.lua", around: ("return {\n", "}\n"), around_record: ("  { ", " },\n"), field: "K = \"V\"", between_fields: ", ", between_records: "" },
    Format { path: "a.xml", around: ("<units>\n", "</units>\n"), around_record: ("  <unit>\n", "  </unit>\n"), field: "    <K>V</K>\n", between_fields: "", between_records: "" },
    Format { path: "b.xml", around: ("<units>\n", "</units>\n"), around_record: ("  <unit ", "/>\n"), field: "K=\"V\"", between_fields: " ", between_records: "" },
    Format { path: "a.yaml", around: ("units:\n", ""), around_record: ("  -\n", ""), field: "    K: V\n", between_fields: "", between_records: "" },
];

impl Format {
    /// Writes the records with their key under the name `key_name`, as field number `key_at`.
    fn write(&self, records: &[Record], (key_name, key_at): (&str, usize)) -> String {
        let mut titles = FIELDS.to_vec();
        titles.insert(key_at, key_name);
        let write_record = |record: &Record| {
            let mut values = record.values.map(|value| value.to_string()).to_vec();
            values.insert(key_at, record.key.clone());
            let fields = titles
                .iter()
                .zip(values)
                .map(|(name, value)| self.field.replace('K', name).replace('V', &value));
            [
                self.around_record.0,
                &Vec::from_iter(fields).join(self.between_fields),
                self.around_record.1,
            ]
            .concat()
        };
        let records = Vec::from_iter(records.iter().map(write_record)).join(self.between_records);
        [&self.around.0.replace("TITLES", &titles.join(",")), &records, self.around.1].concat()
    }
}

/// The keys in a merged text, in order. Each is a letter and a digit.
fn keys_in(text: &str) -> Vec<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter(|word| matches!(word.as_bytes(), [b'a'..=b'z', b'0'..=b'9'])).collect()
}

/// Whether `merged` has the keys that it shares with `side` in that side's order.
fn keeps_order(merged: &[&str], side: &[Record]) -> bool {
    let is_shared = |key: &&str| key.starts_with('n');
    let in_side = side.iter().map(|record| record.key.as_str());
    let positions = in_side
        .filter(|key| !is_shared(key))
        .filter_map(|key| merged.iter().position(|other| *other == key));
    positions.is_sorted()
}

#[test]
fn look_alike_records_are_merged_rightly_or_reported() {
    let seeds = std::env::var("ARCFS_MERGE_SEEDS").map_or(600, |seeds| seeds.parse().unwrap());
    for format in &FORMATS {
        for key in [("id", 0), ("name", 2), ("code", 0)] {
            let mut without_moves = 0;
            let mut merged_without_moves = 0;
            for seed in 0..seeds {
                let mut random = Rng::with_seed(seed);
                let base = Vec::from_iter(
                    (0..random.usize(5..=9)).map(|at| record(format!("r{at}"), &mut random)),
                );
                let mut ours = base.clone();
                let mut theirs = base.clone();
                let have_moved =
                    [change(&mut ours, 'a', &mut random), change(&mut theirs, 'b', &mut random)];
                let written = [&base, &ours, &theirs].map(|records| format.write(records, key));
                let [original, versions @ ..] =
                    written.clone().map(|text| Text::new(text.into()).unwrap());
                let outcome = merge(format.path.as_bytes(), &original, &versions);
                if have_moved == [false; 2] {
                    without_moves += 1;
                    merged_without_moves += u32::from(outcome.clashes.is_empty());
                }
                if !outcome.clashes.is_empty() {
                    continue;
                }

                let merged = String::from_utf8(outcome.content).unwrap();
                let case = format!("seed {seed}:\n{}\ngave\n{merged}", written.join("\n----\n"));
                let mut expected = merge_by_key([&base, &ours, &theirs])
                    .unwrap_or_else(|| panic!("no clash for {case}"));
                let keys = keys_in(&merged);
                let in_order = keys.iter().filter_map(|&key| {
                    Some(Record { key: key.into(), values: expected.remove(key)? })
                });
                assert_eq!(merged, format.write(&Vec::from_iter(in_order), key), "{case}");
                assert!(expected.is_empty(), "a record is lost in {case}");
                if have_moved == [false; 2] {
                    assert!(keeps_order(&keys, &ours) && keeps_order(&keys, &theirs), "{case}");
                }
            }
            let share = 100 * merged_without_moves / without_moves;
            println!("{} by {key:?}: {share}% of the pairs without moves merge", format.path);
            assert!(share >= 80, "{} by {key:?}: only {share}% merge", format.path);
        }
    }
}
