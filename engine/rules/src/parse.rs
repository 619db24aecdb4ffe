//! The syntax of rules.

/// The head of a parenthesised term: `name[.predicate][!][:types]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub name: String,
    pub predicate: Option<String>,
    pub has_one_use: bool,
    pub types: Vec<String>,
}

/// A pattern or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    /// A variable, with the types that it may have.
    Name(String, Vec<String>),
    Int(i64),
    Rust(String),
    Apply {
        binding: Option<String>,
        head: Head,
        operands: Vec<Term>,
    },
}

/// One rule, after `each` has been expanded.
#[derive(Clone, Debug)]
pub struct Rule {
    pub text: String,
    pub pattern: Term,
    pub guard: Option<String>,
    pub result: Term,
}

/// Parses a rule file. An error message starts with the line number.
pub fn parse(text: &str) -> Result<Vec<Rule>, String> {
    let lines: Vec<_> =
        text.lines().zip(1..).filter(|(line, _)| !matches!(line.trim().bytes().next(), None | Some(b'#'))).collect();
    let mut rules = Vec::new();
    let mut rest = &lines[..];
    while let [(line, number), after @ ..] = rest {
        rest = after;
        let Some(header) = line.strip_prefix("each ") else {
            rules.push(parse_rule(line).map_err(|error| format!("{number}: {error}"))?);
            continue;
        };
        let (names, rows) = header.split_once(" in ").ok_or(format!("{number}: `each` needs `in`"))?;
        let (body, after) = rest.split_at(rest.iter().take_while(|(line, _)| line.starts_with(' ')).count());
        rest = after;
        for row in rows.split(',') {
            if row.split_whitespace().count() != names.split_whitespace().count() {
                return Err(format!("{number}: `{}` does not have a word for each of `{names}`", row.trim()));
            }
            for (line, number) in body {
                rules.push(parse_rule(&substitute(line, names, row)).map_err(|error| format!("{number}: {error}"))?);
            }
        }
    }
    Ok(rules)
}

/// Replaces each whole-word occurrence of one of `names` in `line` with the corresponding word of `row`.
fn substitute(line: &str, names: &str, row: &str) -> String {
    let replace = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        let found = names.split_whitespace().zip(row.split_whitespace()).find(|(name, _)| *name == word);
        format!("{}{}", found.map_or(word, |(_, value)| value), &piece[word.len()..])
    };
    line.split_inclusive(|c: char| !c.is_alphanumeric()).map(replace).collect()
}

fn parse_rule(line: &str) -> Result<Rule, String> {
    let (mut left, mut right) = line.split_once(" => ").ok_or("a rule needs `=>`")?;
    let (pattern, result) = (parse_term(&mut left)?, parse_term(&mut right)?);
    let guard = left.trim().strip_prefix("if ").map(str::to_owned);
    if !matches!(pattern, Term::Apply { .. }) || guard.is_none() && !left.trim().is_empty() || !right.trim().is_empty()
    {
        return Err("a rule is `(pattern) [if guard] => result`".into());
    }
    Ok(Rule { text: line.split_whitespace().collect::<Vec<_>>().join(" "), pattern, guard, result })
}

fn take_word<'a>(text: &mut &'a str) -> &'a str {
    let (word, rest) = text.split_at(text.find([' ', '(', ')']).unwrap_or(text.len()));
    *text = rest;
    word
}

fn split_types(word: &str) -> (&str, Vec<String>) {
    word.split_once(':').map_or((word, Vec::new()), |(name, types)| (name, types.split('|').map(Into::into).collect()))
}

fn parse_term(text: &mut &str) -> Result<Term, String> {
    *text = text.trim_start();
    if text.starts_with('{') {
        let mut depth = 0;
        let closes = |c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        };
        let end = text.chars().position(closes).ok_or("`{` is not closed")?;
        let code = text[1..end].to_owned();
        *text = &text[end + 1..];
        return Ok(Term::Rust(code));
    }
    let first = take_word(text);
    let binding = first.strip_suffix('@').map(str::to_owned);
    if binding.is_none() && !first.is_empty() {
        let (name, types) = split_types(first);
        return Ok(first.parse().map_or(Term::Name(name.into(), types), Term::Int));
    }
    *text = text.strip_prefix('(').ok_or("expected a term")?;
    let (name, types) = split_types(take_word(text));
    let (name, has_one_use) = name.strip_suffix('!').map_or((name, false), |name| (name, true));
    let (name, predicate) = name.split_once('.').map_or((name, None), |(name, rest)| (name, Some(rest.into())));
    let mut operands = Vec::new();
    loop {
        if let Some(rest) = text.trim_start().strip_prefix(')') {
            *text = rest;
            return Ok(Term::Apply {
                binding,
                head: Head { name: name.into(), predicate, has_one_use, types },
                operands,
            });
        }
        operands.push(parse_term(text)?);
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn each_repeats_its_lines() {
        let rules =
            parse("# c\neach OP F in Add ADD, Sub SUB\n  (OP x 1) if a(x) => (F_i x {1 + 2})\n(Or x x) => x").unwrap();
        let texts: Vec<_> = rules.iter().map(|rule| rule.text.as_str()).collect();
        assert_eq!(
            texts,
            ["(Add x 1) if a(x) => (ADD_i x {1 + 2})", "(Sub x 1) if a(x) => (SUB_i x {1 + 2})", "(Or x x) => x"]
        );
        assert_eq!(rules[0].guard.as_deref(), Some("a(x)"));
    }

    #[test]
    fn an_error_names_its_line() {
        assert_eq!(parse("\n(Add x y => x").unwrap_err(), "2: expected a term");
    }
}
