//! Parsing of inline assembly constraints, and register assignment for the operands.

use ecsel_codegen::{PReg, RegSet};
use ecsel_ir::Fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Output,
    Input,
    Label,
    Clobber,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Constraint<'a> {
    pub direction: Direction,
    /// The operand is the address of the value.
    pub is_indirect: bool,
    /// The output is written before all inputs are read.
    pub is_early_clobber: bool,
    /// The codes of each alternative: letters, `{register}`, or the index of the output that the operand is tied to.
    pub alternatives: Vec<Vec<&'a str>>,
}

impl<'a> Constraint<'a> {
    pub fn codes(&self, alternative: usize) -> &[&'a str] {
        self.alternatives.get(alternative).unwrap_or(&self.alternatives[0])
    }
}

pub(crate) fn parse_constraints(text: &str) -> Result<Vec<Constraint<'_>>, Fault> {
    let malformed = || Fault::invalid(format_args!("the constraints `{text}`"));
    text.split(',').filter(|_| !text.is_empty()).map(|text| parse_constraint(text).ok_or_else(malformed)).collect()
}

fn parse_constraint(text: &str) -> Option<Constraint<'_>> {
    let (direction, text) = match text.split_at_checked(1)? {
        ("=", rest) => (Direction::Output, rest),
        ("!", rest) => (Direction::Label, rest),
        ("~", rest) => (Direction::Clobber, rest),
        _ => (Direction::Input, text),
    };
    let mut rest = text.trim_start_matches(['*', '&', '%']);
    let modifiers = &text[..text.len() - rest.len()];
    let mut alternatives = vec![Vec::new()];
    let mut is_early_clobber = modifiers.contains('&');
    while let Some(first) = rest.chars().next() {
        let (skipped, len) = match first {
            '{' => (0, rest.find('}')? + 1),
            '^' => (1, 3),
            '@' => (2, 2 + rest.get(1..2)?.parse::<usize>().ok()?),
            '0'..='9' => (0, rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())),
            _ => (0, 1),
        };
        match rest.get(skipped..len)? {
            "|" => alternatives.push(Vec::new()),
            "&" => is_early_clobber = true,
            code => alternatives.last_mut()?.push(code),
        }
        rest = &rest[len..];
    }
    Some(Constraint { direction, is_indirect: modifiers.contains('*'), is_early_clobber, alternatives })
}

/// A request for one register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegisterRequest {
    pub candidates: RegSet,
    /// The register is occupied when the statement starts, or before all inputs have been read.
    pub is_live_in: bool,
    /// The register is occupied when the statement ends.
    pub is_live_out: bool,
}

/// Assigns a register to each of `requests`, or returns `None` if that is impossible. Inputs and outputs share
/// registers only if there are too few. Registers come from `preferred`, and then from `caller_saved`, if possible.
pub(crate) fn assign_registers(
    requests: &[RegisterRequest],
    clobbers: RegSet,
    caller_saved: RegSet,
    preferred: RegSet,
) -> Option<Vec<PReg>> {
    let mut order: Vec<_> = (0..requests.len()).collect();
    order.sort_by_key(|&index| {
        (requests[index].candidates.len(), !(requests[index].is_live_in && requests[index].is_live_out))
    });
    [false, true].into_iter().find_map(|may_share| {
        let (mut is_live_in, mut is_live_out) = (RegSet::EMPTY, RegSet::EMPTY);
        let mut chosen = vec![PReg::NONE; requests.len()];
        for &index in &order {
            let request = requests[index];
            let is_fixed = request.candidates.len() == 1;
            let mut free = if is_fixed { request.candidates } else { request.candidates - clobbers };
            for (taken, applies) in [(is_live_in, request.is_live_in), (is_live_out, request.is_live_out)] {
                free = if applies || !(may_share || is_fixed) { free - taken } else { free };
            }
            if !is_fixed && !may_share {
                free &= preferred;
            }
            let reg = free.prefer(is_live_in | is_live_out).prefer(preferred).prefer(caller_saved).first()?;
            chosen[index] = reg;
            for (taken, applies) in [(&mut is_live_in, request.is_live_in), (&mut is_live_out, request.is_live_out)] {
                *taken |= if applies { RegSet::singleton(reg) } else { RegSet::EMPTY };
            }
        }
        Some(chosen)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parser_separates_codes_from_modifiers() {
        let parsed = parse_constraints("=&{ax},=*m|r,10^Yzi,!i,~{memory}").unwrap();
        assert!(parsed[0].is_early_clobber && parsed[1].is_indirect && parsed[3].direction == Direction::Label);
        assert_eq!(parsed[1].alternatives, [["m"], ["r"]]);
        assert_eq!(parsed[2].codes(1), ["10", "Yz", "i"]);
        assert!(parse_constraints("={ax").is_err() && parse_constraints("r,,r").is_err());
    }

    #[test]
    fn registers_are_shared_only_when_they_run_out() {
        let request = |candidates, is_live_in, is_live_out| RegisterRequest {
            candidates: RegSet(candidates),
            is_live_in,
            is_live_out,
        };
        let (input, output, early) = (request(3, true, false), request(3, false, true), request(3, true, true));
        let assign = |requests: &[RegisterRequest]| assign_registers(requests, RegSet::EMPTY, RegSet(3), RegSet(3));
        assert_eq!(assign(&[output, request(1, true, false)]), Some(vec![PReg(1), PReg(0)]));
        assert_eq!(assign(&[output, input, input]), Some(vec![PReg(0), PReg(0), PReg(1)]));
        assert_eq!(assign(&[early, input, input]), None);
    }
}
