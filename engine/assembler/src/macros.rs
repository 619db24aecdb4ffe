//! Macro expansion, repetition and conditional assembly.

use crate::{Assembler, Error, InstructionSet, source};

/// The maximum number of statements that expansion may generate in one pass, which stops infinite recursion.
const MAX_EXPANSION: usize = 1 << 20;
/// A sentinel after the statements of each macro call, for `.exitm`. It cannot occur as a source statement.
const END_OF_CALL: &str = "\n";

#[derive(Clone)]
pub(crate) struct Macro {
    /// The name and the default value of each parameter.
    parameters: Vec<(String, String)>,
    /// The last parameter takes all the remaining arguments.
    is_variadic: bool,
    body: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Branch {
    Taken,
    /// No branch of this conditional has been taken yet.
    Pending,
    Done,
}

struct Expander<'a> {
    assembler: &'a mut Assembler,
    target: &'a mut dyn InstructionSet,
    /// The remaining statements, in reverse order.
    pending: Vec<String>,
    conditions: Vec<Branch>,
    /// The depth of `conditions` at each active macro call.
    calls: Vec<usize>,
    call_count: usize,
    budget: usize,
}

/// Runs one pass over `statements`, and returns its first error.
pub(crate) fn expand(
    assembler: &mut Assembler,
    target: &mut dyn InstructionSet,
    statements: &[String],
) -> Option<Error> {
    let pending = statements.iter().rev().cloned().collect();
    let (conditions, calls) = Default::default();
    let mut expander = Expander { assembler, target, pending, conditions, calls, call_count: 0, budget: MAX_EXPANSION };
    let mut first_error = None;
    while let Some(statement) = expander.pending.pop() {
        if let Err(error) = expander.statement(&statement) {
            first_error.get_or_insert_with(|| format!("at `{}`: {error}", statement.replace('\t', " ")));
        }
    }
    first_error.or_else(|| expander.conditions.first().map(|_| "`.if` without `.endif`".into()))
}

/// Replaces each `\name` in a statement.
fn substitute(statement: &str, bindings: &[(&str, &str)]) -> String {
    let (mut out, mut rest) = (String::new(), statement);
    while let Some((before, after)) = rest.split_once('\\') {
        out += before;
        let len = after.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(after.len());
        let name = ["()", "@"].into_iter().find(|special| after.starts_with(special)).unwrap_or(&after[..len]);
        match bindings.iter().chain(&[("()", "")]).find(|(known, _)| *known == name) {
            Some((_, value)) => out += value,
            None => out.extend(["\\", name]),
        }
        rest = &after[name.len()..];
    }
    out + rest
}

/// Splits macro arguments at commas or, if there are none, at the spaces between operands.
fn split_arguments(text: &str) -> Vec<&str> {
    let has_operator =
        text.split_whitespace().any(|word| word.ends_with(['+', '-', '*', '/', '<', '>', '|', '&', '=']));
    match source::split_list(text) {
        list if list.len() == 1 && !has_operator && !text.contains(['"', '(', '[']) => {
            text.split_whitespace().collect()
        }
        list => list,
    }
}

fn strip_quotes(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

impl Expander<'_> {
    fn statement(&mut self, mut text: &str) -> Result<(), Error> {
        if text == END_OF_CALL {
            self.conditions.truncate(self.calls.pop().unwrap_or(0));
            return Ok(());
        }
        let is_active = self.conditions.last().is_none_or(|&branch| branch == Branch::Taken);
        while let Some((name, rest)) = source::parse_name(text)
            && let Some(rest) = rest.strip_prefix(':')
        {
            if is_active {
                self.assembler.define_label(&name)?;
            }
            text = rest.trim_start();
        }
        let (word, rest) = source::first_word(text);
        match word.to_ascii_lowercase().as_str() {
            word if word.starts_with(".if") => {
                self.conditions.push(if is_active { Branch::Pending } else { Branch::Done });
                self.try_branch(&word[3..], rest)
            }
            ".elseif" => self.try_branch("", rest),
            ".else" => self.try_branch("", "1"),
            ".endif" => self.conditions.pop().map(drop).ok_or("no preceding `.if`".into()),
            _ if !is_active || text.is_empty() => Ok(()),
            ".macro" => self.define_macro(rest),
            ".purgem" => self.assembler.session.set_macro(rest.to_lowercase(), None),
            ".exitm" => {
                let end = self.pending.iter().rposition(|statement| statement == END_OF_CALL);
                self.pending.truncate(end.ok_or("no macro is being expanded")? + 1);
                Ok(())
            }
            word @ (".rept" | ".rep" | ".irp" | ".irpc") => self.expand_repetition(word, rest),
            word => match self.assembler.session.get_macro(word).cloned() {
                Some(definition) if !rest.starts_with('=') => self.expand_macro(&definition, rest),
                _ => self.assembler.statement(self.target, text),
            },
        }
    }

    /// Advances the innermost conditional to its next branch, whose test is `.if<kind> text`.
    fn try_branch(&mut self, kind: &str, text: &str) -> Result<(), Error> {
        let branch = self.conditions.last_mut().ok_or("no preceding `.if`")?;
        if std::mem::replace(branch, Branch::Done) != Branch::Pending {
            return Ok(());
        }
        let assembler = &mut *self.assembler;
        let is_true = match kind {
            "def" | "ndef" | "notdef" => {
                let name = strip_quotes(text);
                let is_defined = assembler.session.is_defined(name)
                    || assembler.by_name.get(name).is_some_and(|&index| assembler.symbols[index].is_defined_in_pass);
                if !is_defined {
                    assembler.names_assumed_undefined.push(name.into());
                }
                is_defined == (kind == "def")
            }
            "b" | "nb" => text.is_empty() == (kind == "b"),
            "c" | "nc" | "eqs" | "nes" => {
                let (left, right) = text.split_once(',').ok_or("two strings are needed")?;
                (strip_quotes(left.trim()) == strip_quotes(right.trim())) != kind.starts_with('n')
            }
            "" | "ne" => assembler.evaluate_constant(text)? != 0,
            "eq" => assembler.evaluate_constant(text)? == 0,
            "lt" => assembler.evaluate_constant(text)? < 0,
            "le" => assembler.evaluate_constant(text)? <= 0,
            "gt" => assembler.evaluate_constant(text)? > 0,
            "ge" => assembler.evaluate_constant(text)? >= 0,
            _ => return Err(format!("unknown directive `.if{kind}`")),
        };
        *branch = if is_true { Branch::Taken } else { Branch::Pending };
        Ok(())
    }

    /// Consumes and returns the statements up to the directive that closes the current block.
    fn take_block(&mut self, openers: &[&str], closers: &[&str]) -> Result<Vec<String>, Error> {
        let (mut body, mut depth) = (Vec::new(), 0);
        while let Some(statement) = self.pending.pop() {
            let word = source::first_word(&statement).0.to_ascii_lowercase();
            depth += i32::from(openers.contains(&&*word)) - i32::from(closers.contains(&&*word));
            if depth < 0 {
                return Ok(body);
            }
            body.push(statement);
        }
        Err(format!("`{}` is missing", closers[0]))
    }

    /// Substitutes `bindings` into `body`, and queues the result to be assembled next.
    fn queue_expansion(&mut self, body: &[String], bindings: &[(&str, &str)]) -> Result<(), Error> {
        for statement in body.iter().rev() {
            let statement = substitute(statement, bindings);
            let Some(budget) = self.budget.checked_sub(1 + statement.len() / 64) else {
                self.pending.clear();
                return Err("an expansion that is too large".into());
            };
            self.budget = budget;
            // An argument may hold several statements.
            self.pending.extend(source::split_statements(&statement, self.target.syntax().comment).into_iter().rev());
        }
        Ok(())
    }

    fn expand_repetition(&mut self, kind: &str, text: &str) -> Result<(), Error> {
        let body = self.take_block(&[".rept", ".rep", ".irp", ".irpc"], &[".endr"])?;
        let (name, values) = source::first_word(text);
        let values = values.trim_start_matches(',').trim_start();
        let values = match kind {
            _ if body.is_empty() => return Ok(()),
            ".irp" => split_arguments(values),
            ".irpc" => strip_quotes(values).split_inclusive(|_| true).collect(),
            _ => {
                return (0..self.assembler.evaluate_constant(text)?).try_for_each(|_| self.queue_expansion(&body, &[]));
            }
        };
        values.iter().rev().try_for_each(|value| self.queue_expansion(&body, &[(name, value)]))
    }

    fn define_macro(&mut self, text: &str) -> Result<(), Error> {
        let body = self.take_block(&[".macro"], &[".endm", ".endmacro"])?;
        let (name, parameters) = source::first_word(text);
        let parameters = parameters.replace(" =", "=").replace("= ", "=");
        let parameters =
            parameters.split([',', ' ', '\t']).filter(|parameter| !parameter.is_empty()).map(|parameter| {
                let (name, default) = parameter.split_once('=').unwrap_or((parameter, ""));
                (source::first_word(name).0.into(), strip_quotes(default).into())
            });
        let defined = Macro { parameters: parameters.collect(), is_variadic: text.contains(":vararg"), body };
        self.assembler.session.set_macro(name.to_lowercase(), Some(defined))
    }

    fn expand_macro(&mut self, definition: &Macro, text: &str) -> Result<(), Error> {
        let mut bindings: Vec<_> = definition.parameters.iter().map(|(name, default)| (&**name, &**default)).collect();
        let arguments = split_arguments(text);
        let remaining = arguments.get(bindings.len().saturating_sub(1)..).unwrap_or_default().join(",");
        for (position, &argument) in arguments.iter().enumerate() {
            let named = argument.split_once('=').and_then(|(name, value)| {
                Some((bindings.iter().position(|binding| binding.0 == name.trim())?, value.trim()))
            });
            if definition.is_variadic && position + 1 == bindings.len() {
                bindings[position].1 = &remaining;
                break;
            }
            let (position, value) = named.unwrap_or((position, argument));
            let binding = bindings.get_mut(position).ok_or("too many arguments")?;
            if !value.is_empty() {
                binding.1 = strip_quotes(value);
            }
        }
        let count = self.call_count.to_string();
        self.call_count += 1;
        bindings.push(("@", &count));
        self.calls.push(self.conditions.len());
        self.pending.push(END_OF_CALL.into());
        self.queue_expansion(&definition.body, &bindings)
    }
}
