//! Lexical analysis: statements, names, strings and argument lists.

use crate::Error;

/// The length of the string or character constant at the start of `text`; zero if there is none.
fn quoted_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    match bytes {
        [b'\'', b'\\', 0..128, b'\'', ..] => 4,
        [b'\'', 0..128, b'\'', ..] => 3,
        [b'"', ..] => {
            let mut is_escaped = true;
            let end = bytes.iter().position(|&byte| {
                let is_end = byte == b'"' && !is_escaped;
                is_escaped = byte == b'\\' && !is_escaped;
                is_end
            });
            end.map_or(bytes.len(), |end| end + 1)
        }
        _ => 0,
    }
}

/// Splits `source` into statements, without comments or surrounding whitespace.
pub fn split_statements(mut source: &str, comment: &str) -> Vec<String> {
    let (mut all, mut current) = (Vec::new(), String::new());
    loop {
        let (len, kept) = match source.chars().next() {
            None | Some('\n' | ';') => {
                all.extend(Some(current.trim()).filter(|text| !text.is_empty()).map(String::from));
                current.clear();
                if source.is_empty() {
                    return all;
                }
                (1, "")
            }
            _ if source.starts_with(comment)
                || source.starts_with('#') && current.trim().is_empty()
                || source.starts_with("//") =>
            {
                (source.find('\n').unwrap_or(source.len()), "")
            }
            _ if source.starts_with("/*") => (source[2..].find("*/").map_or(source.len(), |end| end + 4), " "),
            Some(c) => {
                let len = quoted_len(source).max(c.len_utf8());
                (len, &source[..len])
            }
        };
        current += kept;
        source = &source[len..];
    }
}

pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$') || !c.is_ascii()
}

/// Splits `text` after its leading identifier characters.
pub fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
    (word, rest.trim_start())
}

/// Parses the leading quoted or unquoted name of `text`, and returns it with the remainder.
pub fn parse_name(text: &str) -> Option<(String, &str)> {
    if text.starts_with('"') {
        let (quoted, rest) = text.split_at(quoted_len(text));
        return Some((String::from_utf8(parse_string(quoted).ok()?).ok()?, rest.trim_start()));
    }
    let (word, rest) = first_word(text);
    (!word.is_empty()).then(|| (word.into(), rest))
}

/// Parses a whole argument as a name, with or without quotes.
pub fn unquoted(text: &str) -> Result<String, Error> {
    match text {
        "" => Err("a name is missing".into()),
        _ if text.starts_with('"') => {
            parse_name(text).map(|(name, _)| name).ok_or_else(|| format!("{text} is not a name"))
        }
        _ => Ok(text.into()),
    }
}

/// Splits at the commas that are outside of quotes and parentheses.
pub fn split_list(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut position, mut depth) = (Vec::new(), 0, 0, 0);
    while let Some(c) = text[position..].chars().next() {
        match c {
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            ',' if depth == 0 => {
                items.push(text[start..position].trim());
                start = position + 1;
            }
            _ => {}
        }
        position += quoted_len(&text[position..]).max(c.len_utf8());
    }
    if !text.trim().is_empty() {
        items.push(text[start..].trim());
    }
    items
}

/// Parses one or more adjacent string literals.
pub fn parse_string(mut text: &str) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    loop {
        let (quoted, rest) = text.split_at(quoted_len(text));
        let inner = quoted.strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
        unescape(inner.ok_or_else(|| format!("`{text}` is not a string"))?, &mut bytes);
        text = rest.trim_start();
        if text.is_empty() {
            return Ok(bytes);
        }
    }
}

/// Parses the leading character constant of `text`, and returns its value with the remainder.
pub fn parse_character(text: &str) -> Option<(u8, &str)> {
    let (quoted, rest) = text.split_at(quoted_len(text));
    let mut bytes = Vec::new();
    unescape(quoted.strip_prefix('\'')?.strip_suffix('\'')?, &mut bytes);
    Some((*bytes.first()?, rest))
}

fn unescape(text: &str, out: &mut Vec<u8>) {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        let escaped = if byte == b'\\' { bytes.next() } else { None };
        let mut number = |first: u8, radix: u8, limit| {
            let digit = |byte: u8| char::from(byte).to_digit(radix.into());
            let digits = std::iter::from_fn(|| digit(bytes.next_if(|&byte| digit(byte).is_some())?)).take(limit);
            digits.fold(first, |value, digit| value.wrapping_mul(radix).wrapping_add(digit as u8))
        };
        out.push(match escaped {
            None => byte,
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(b'b') => 8,
            Some(b'f') => 12,
            Some(b'x' | b'X') => number(0, 16, usize::MAX),
            Some(digit @ b'0'..=b'7') => number(digit - b'0', 8, 2),
            Some(other) => other,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_protect_separators_and_comments() {
        let source = "a: .ascii \"x;#\\\"\" # gone\n.byte ';' /* also\ngone */, 2; nop // and this";
        assert_eq!(split_statements(source, "#"), ["a: .ascii \"x;#\\\"\"", ".byte ';'  , 2", "nop"]);
        assert_eq!(split_list("\"a,b\", (1,2), ','"), ["\"a,b\"", "(1,2)", "','"]);
    }

    #[test]
    fn escape_sequences_are_decoded() {
        assert_eq!(parse_string(r#""\1012\x41\n" "\\""#).unwrap(), b"A2A\n\\");
    }
}
