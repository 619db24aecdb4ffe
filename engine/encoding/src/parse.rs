//! The parser for instruction tables.

use crate::{Custom, Field, Kind, Row, Table, Token};
use std::collections::HashMap;

/// The lines of `text` without comments and blank lines, with each `each` expanded.
fn expand_lines(text: &str) -> Vec<String> {
    let mut lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).peekable();
    let mut all = Vec::new();
    while let Some(line) = lines.next() {
        let Some(mut lists) = line.strip_prefix("each ").map(String::from) else {
            all.push(line.into());
            continue;
        };
        while lists.ends_with(',') {
            lists += lines.next().expect("a trailing comma in `each` is followed by a continuation line");
        }
        let body = Vec::from_iter(std::iter::from_fn(|| lines.next_if(|line| line.starts_with(' '))));
        for list in lists.split(',') {
            let fill = |line: String, (number, word)| line.replace(&format!("${number}"), word);
            all.extend(body.iter().map(|line| (1..).zip(list.split_whitespace()).fold(line.trim().into(), fill)));
        }
    }
    all
}

/// Expands one word of a name list to the accepted names of each value that it covers.
fn parse_names(word: &str) -> Option<Vec<Vec<String>>> {
    let Some((first, last)) = word.split_once("..") else {
        return Some(vec![
            word.split('|').filter(|&name| name != "-").map(|name| name.trim_matches('_').into()).collect(),
        ]);
    };
    let prefix = first.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = |name: &str| name.strip_prefix(prefix)?.parse::<u32>().ok();
    Some((number(first)?..=number(last)?).map(|number| vec![format!("{prefix}{number}")]).collect())
}

fn parse_field(line: &str, custom: Custom) -> Option<Field> {
    let (options, list) = line.split_once(" = ").unwrap_or((line, ""));
    let [name, ranges, ref options @ ..] = options.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let range = |text: &str| {
        let (high, low) = text.split_once(':').unwrap_or((text, text));
        let (high, low) = (high.parse::<u32>().ok()?, low.parse().ok()?);
        Some((low, high + 1 - low))
    };
    let has = |option| options.contains(&option);
    let value = |prefix| options.iter().find_map(|option| option.strip_prefix(prefix));
    let kind = if !list.is_empty() {
        Kind::Names(list.split_whitespace().map(parse_names).collect::<Option<Vec<_>>>()?.concat())
    } else if has("custom") || has("float") {
        Kind::Custom(custom)
    } else {
        let (scale, bias) = (value("*").unwrap_or("1").parse().ok()?, value("+").unwrap_or("0").parse().ok()?);
        Kind::Number { is_signed: has("signed") || has("label"), scale, bias }
    };
    Some(Field {
        name: name.into(),
        ranges: ranges.split(',').map(range).collect::<Option<_>>()?,
        kind,
        is_label: has("label"),
        is_float: has("float"),
        is_register: has("register") || has("stack"),
        is_stack: has("stack"),
        sizing: value("sized=").map_or(0, |letter| letter.as_bytes()[0]),
    })
}

/// The expansion of each `<NAME>`.
type Definitions = HashMap<String, Vec<Token>>;

fn parse_syntax(syntax: &str, definitions: &Definitions) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    for (position, part) in syntax.split(['<', '>']).enumerate() {
        match position % 2 {
            0 => tokens.extend((!part.is_empty()).then(|| Token::Text(part.into()))),
            _ => tokens.extend_from_slice(definitions.get(part)?),
        }
    }
    Some(tokens)
}

impl Table {
    /// # Panics
    /// If a line is malformed, which first fails the build.
    pub fn new(text: &str, custom: Custom) -> Self {
        let (mut table, mut definitions) =
            (Table { fields: Vec::new(), rows: Vec::new() }, Definitions::from([("_".into(), Vec::new())]));
        for line in expand_lines(text) {
            table.add(&line, &mut definitions, custom).unwrap_or_else(|| panic!("a malformed line: {line}"));
        }
        table
    }

    fn add(&mut self, line: &str, definitions: &mut Definitions, custom: Custom) -> Option<()> {
        match line.split_once(' ')? {
            ("field", rest) => {
                let field = parse_field(rest, custom)?;
                let earlier = definitions.insert(field.name.clone(), vec![Token::Field(self.fields.len())]);
                self.fields.push(field);
                earlier.is_none().then_some(())
            }
            ("let", rest) => {
                let (name, text) = rest.split_once(" = ")?;
                definitions.insert(name.into(), parse_syntax(text, definitions)?).is_none().then_some(())
            }
            (name, rest) => {
                let (rest, intrinsic) = rest.split_once(" @").unwrap_or((rest, "-"));
                let [roles, bits, syntax] = rest.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
                let bits =
                    bits.split('|').try_fold(0, |bits, part| Some(bits | u32::from_str_radix(part, 16).ok()?))?;
                let short = syntax.contains('~').then(|| ("-", syntax.split('~').step_by(2).collect()));
                for (name, syntax) in short.into_iter().chain([(name, syntax.replace('~', ""))]) {
                    let get_specified =
                        |text: &str| (!text.starts_with('-') && !text.ends_with('-')).then(|| text.to_owned());
                    let (name, intrinsic, tokens) =
                        (get_specified(name), get_specified(intrinsic), parse_syntax(&syntax, definitions)?);
                    let mut row = Row { name, roles: roles.into(), intrinsic, bits, mask: 0, tokens };
                    row.mask = self.fields(&row).fold(0, |mask, field| mask | field.mask());
                    (row.mask & bits == 0).then(|| self.rows.push(row))?;
                }
                Some(())
            }
        }
    }
}
