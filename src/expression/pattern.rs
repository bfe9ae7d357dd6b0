//! The regular expression of a `matches`, compiled once. Both compiling and searching pay as they go.

use regex_automata::{
    hybrid::dfa::DFA,
    nfa::thompson::{self, WhichCaptures, pikevm::PikeVM},
    util::start,
};
use regex_syntax::{
    ast::{self, Ast, ClassSetBinaryOp, ClassSetItem, Flag, Span},
    hir::{Class, HirKind, translate::Translator},
};

use super::{
    budget::{Budget, STEP},
    fault::{Fault, Outcome},
};

const MOST_BYTES: usize = 128 * 1024;
const ALL_CHARACTERS: usize = char::MAX as usize;
/// Long stretches of Unicode in which no character has a case, and which case folding skips.
const CASELESS: [(char, char); 3] =
    [('\u{2e00}', '\u{a63f}'), ('\u{ac00}', '\u{faff}'), ('\u{1f000}', char::MAX)];

pub struct Pattern {
    fast: DFA,
    /// For what the DFA cannot do: `\b` in text that is not ASCII, and an empty match inside a character.
    general: PikeVM,
}

fn unusable<E>(_: E) -> Fault {
    Fault::refused("has a pattern for `matches` that is invalid or too complex", "Simplify it.")
}

impl Pattern {
    pub fn compile(source: &str, budget: &mut Budget) -> Outcome<Self> {
        budget.spend(100_000 + 200 * source.len())?;
        let syntax = ast::parse::Parser::new().parse(source).map_err(unusable)?;
        ast::visit(&syntax, Classes { source, budget, ignores_case: false, nesting: 0, ranges: 0 })?;
        let meaning = Translator::new().translate(source, &syntax).map_err(unusable)?;
        let limits =
            thompson::Config::new().nfa_size_limit(Some(MOST_BYTES)).which_captures(WhichCaptures::Implicit);
        let automaton =
            thompson::Compiler::new().configure(limits).build_from_hir(&meaning).map_err(unusable)?;
        budget.spend_each(automaton.memory_usage(), 8)?;
        let fast = DFA::builder()
            .configure(DFA::config().unicode_word_boundary(true))
            .build_from_nfa(automaton.clone());
        Ok(Self {
            fast: fast.map_err(unusable)?,
            general: PikeVM::new_from_nfa(automaton).map_err(unusable)?,
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.fast.get_nfa().memory_usage()
    }

    pub fn is_match(&self, text: &str, budget: &mut Budget) -> Outcome<bool> {
        let every_state = 8 * (STEP + self.fast.get_nfa().states().len());
        budget.spend(100 * STEP + 4 * every_state)?;
        let mut cache = self.fast.create_cache();
        let mut state = self.fast.start_state(&mut cache, &start::Config::new()).map_err(unusable)?;
        for byte in text.bytes() {
            if state.is_tagged() {
                break;
            }
            // A transition is slow only the first time that it is taken.
            let is_new = self.fast.next_state_untagged(&cache, state, byte).is_unknown();
            budget.spend(if is_new { every_state } else { 4 })?;
            state = self.fast.next_state(&mut cache, state, byte).map_err(unusable)?;
        }
        let automaton = self.fast.get_nfa();
        if state.is_quit() || automaton.has_empty() && automaton.look_set_any().contains_word_ascii() {
            budget.spend_each(text.len(), every_state)?;
            return Ok(self.general.is_match(&mut self.general.create_cache(), text));
        }
        Ok(state.is_match() || self.fast.next_eoi_state(&mut cache, state).map_err(unusable)?.is_match())
    }
}

/// Pays for a pattern's character classes before they are built. The size limit does not cover them:
/// `(?i)\p{Any}{0}` folds the case of a million characters, and compiles to nothing.
struct Classes<'a> {
    source: &'a str,
    budget: &'a mut Budget,
    ignores_case: bool,
    /// The brackets and set operations around the current item. Each folds the item's case again.
    nesting: usize,
    /// The ranges so far in the outermost brackets. Each new item is sorted in among them.
    ranges: usize,
}

impl Classes<'_> {
    fn add(&mut self, ranges: usize, characters: usize) -> Outcome<()> {
        self.ranges += ranges;
        let folding = if self.ignores_case { 6 * characters } else { 0 };
        self.budget.spend_each(self.nesting.max(1), 8 * self.ranges + folding)
    }

    /// A class such as `\w` or `\p{Greek}`, which is cheap to build alone and with its case unfolded.
    fn add_named(&mut self, span: &Span, is_folded_before_negation: bool) -> Outcome<()> {
        let written = &self.source[span.start.offset..span.end.offset];
        // `\p{Age=...}` is the union of a table for each version of Unicode.
        self.budget.spend(if written.contains(['=', ':']) { 500_000 } else { 20_000 })?;
        let HirKind::Class(Class::Unicode(mut class)) =
            regex_syntax::parse(written).map_err(unusable)?.into_kind()
        else {
            return self.add(1, 1);
        };
        if is_folded_before_negation {
            class.negate();
        }
        self.add(class.ranges().len(), class.iter().map(|range| folded(range.start(), range.end())).sum())
    }
}

/// How many characters of a range case folding visits, at most.
fn folded(start: char, end: char) -> usize {
    let is_skipped = CASELESS.iter().any(|&(first, last)| first <= start && end <= last);
    if is_skipped { 0 } else { end as usize - start as usize + 1 }
}

impl ast::Visitor for Classes<'_> {
    type Output = ();
    type Err = Fault;

    fn finish(self) -> Outcome<()> {
        Ok(())
    }

    fn visit_pre(&mut self, node: &Ast) -> Outcome<()> {
        let ignores_case = |flags: &ast::Flags| flags.flag_state(Flag::CaseInsensitive) == Some(true);
        (self.nesting, self.ranges) = (1, 0);
        match node {
            Ast::Flags(set) => self.ignores_case |= ignores_case(&set.flags),
            Ast::Group(group) => self.ignores_case |= group.flags().is_some_and(ignores_case),
            Ast::ClassUnicode(class) => self.add_named(&class.span, class.is_negated())?,
            // Outside brackets, `\w` and its like are never folded.
            Ast::ClassPerl(_) => self.budget.spend(10_000)?,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Outcome<()> {
        match item {
            ClassSetItem::Empty(_) | ClassSetItem::Union(_) => Ok(()),
            ClassSetItem::Literal(_) => self.add(1, 1),
            ClassSetItem::Range(range) => self.add(1, folded(range.start.c, range.end.c)),
            ClassSetItem::Ascii(class) => self.add(4, if class.negated { ALL_CHARACTERS } else { 128 }),
            ClassSetItem::Perl(class) => self.add_named(&class.span, false),
            ClassSetItem::Unicode(class) => {
                self.add_named(&class.span, false)?;
                if class.is_negated() { self.add_named(&class.span, true) } else { Ok(()) }
            }
            ClassSetItem::Bracketed(class) => {
                self.nesting += 1;
                self.add(1, if class.negated { ALL_CHARACTERS } else { 0 })
            }
        }
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Outcome<()> {
        self.nesting += 1;
        Ok(())
    }
}
