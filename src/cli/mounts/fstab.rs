//! Turns the ways in which mount(8) speaks into ordinary arguments.

use std::ffi::OsString;
use std::path::Path;

use crate::path;

/// Handles being run as `mount.fuse.arcfs`, and the long options within `-o`.
pub fn rewrite(mut arguments: Vec<OsString>, cli: &clap::Command) -> Vec<OsString> {
    let program =
        arguments.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
    // With no helper installed, mount.fuse3 runs `arcfs SOURCE MOUNTPOINT -o OPTIONS`.
    let is_from_fuse = arguments.len() == 5
        && arguments[3] == "-o"
        && cli.find_subcommand(&arguments[1]).is_none()
        && !path::bytes(&arguments[1]).starts_with(b"-");
    if path::bytes(program).starts_with(b"mount.") || is_from_fuse {
        arguments = from_helper(arguments);
    }

    let name = arguments.iter().skip(1).find(|argument| !path::bytes(argument).starts_with(b"-"));
    let Some(command) = name
        .and_then(|name| cli.find_subcommand(name))
        .filter(|command| ["mount", "run", "play"].contains(&command.get_name()))
    else {
        return arguments;
    };
    let longs = command
        .get_arguments()
        .chain(cli.get_arguments())
        .filter_map(|argument| argument.get_long());
    let longs: Vec<&str> = longs.collect();

    let mut rewritten = Vec::new();
    let mut rest = arguments.into_iter();
    while let Some(argument) = rest.next() {
        let list = match path::bytes(&argument) {
            b"--" => None,
            b"-o" | b"--options" => rest.next().map(|list| path::bytes(&list).to_vec()),
            other => other.strip_prefix(b"--options=").or(other.strip_prefix(b"-o")).map(Vec::from),
        };
        match list {
            Some(list) => {
                rewritten.extend(words(&list).iter().map(|word| to_argument(word, &longs)));
            }
            None if argument == "--" => {
                return rewritten.into_iter().chain([argument]).chain(rest).collect();
            }
            None => rewritten.push(argument),
        }
    }
    rewritten
}

/// mount(8) runs `HELPER SOURCE MOUNTPOINT [-sfnv] [-o OPTIONS] [-t TYPE]`.
fn from_helper(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut rewritten = vec!["arcfs".into(), "mount".into()];
    let mut rest = arguments.into_iter().skip(1);
    while let Some(argument) = rest.next() {
        match path::bytes(&argument) {
            b"-s" | b"-n" => {}
            b"-t" => _ = rest.next(),
            b"-f" => rewritten.push("--fake".into()),
            _ => rewritten.push(argument),
        }
    }
    rewritten
}

/// Splits at commas, but for one after a `\`, within quotes, or between the two peppers.
fn words(list: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut is_quoted = false;
    let mut bytes = list.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if bytes.next_if_eq(&b',').is_some() => word.push(b','),
            b'"' => is_quoted = !is_quoted,
            b',' if is_quoted || (word.starts_with(b"pepper=") && !word.contains(&b',')) => {
                word.push(byte);
            }
            b',' => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words
}

fn to_argument(word: &[u8], longs: &[&str]) -> OsString {
    let (key, value) =
        word.split_at(word.iter().position(|&byte| byte == b'=').unwrap_or(word.len()));
    let long = path::text(key).replace('_', "-");
    let argument = if longs.contains(&&*long) {
        [b"--", long.as_bytes(), value].concat()
    } else {
        [b"--options=", word].concat()
    };
    path::to_os(&argument).into_owned()
}

#[cfg(test)]
mod tests {
    fn rewritten(line: &str) -> String {
        let arguments = super::rewrite(
            line.split(' ').map(Into::into).collect(),
            &<crate::cli::Cli as clap::CommandFactory>::command(),
        );
        arguments.iter().map(|argument| argument.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn long_options_come_out_of_the_list_in_order() {
        assert_eq!(
            rewritten(
                r#"/sbin/mount.fuse.arcfs a m -n -o rw,overlay=x\,y,pepper=1,2,raw,log_file="p,q" -t fuse.arcfs"#
            ),
            "arcfs mount a m --options=rw --overlay=x,y --pepper=1,2 --raw --log-file=p,q"
        );
        assert_eq!(rewritten("arcfs a m -o uid=1"), "arcfs mount a m --options=uid=1");
        assert_eq!(
            rewritten("arcfs run a m -oraw -- ls -o raw"),
            "arcfs run a m --raw -- ls -o raw"
        );
        assert_eq!(rewritten("arcfs ls a -o raw"), "arcfs ls a -o raw");
    }
}
