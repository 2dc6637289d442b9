//! What the rules have found so far: one bounded record for each rule that has matched.

use std::collections::BTreeMap;

use super::line::quote;
use super::rules::{Hit, RULES, Role, Rule};

/// How many different lines of one rule are kept.
const QUOTES: usize = 3;

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static Rule,
    /// The numbers of its first and last lines.
    pub first: u64,
    pub last: u64,
    /// Its first lines and its last, with their numbers.
    pub quotes: Vec<(u64, String)>,
    /// Whether TensorRT dropped a tactic and went on.
    pub skipped: bool,
    /// The first names given.
    pub node: Option<String>,
    pub operator: Option<String>,
    /// The last figure given.
    pub size: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// By rule, so in the rules' order.
    current: BTreeMap<usize, Finding>,
    /// Those before the last success or restart, if they showed a failure.
    earlier: BTreeMap<usize, Finding>,
    /// The workspace limit that the log last stated.
    pub limit: Option<u64>,
}

impl Findings {
    pub fn read(&mut self, number: u64, line: &str) {
        let hits = RULES.search(line.as_bytes());
        let is_noise = |hit: &&Hit| RULES.all[hit.rule].role == Role::Noise;
        if !hits.iter().any(|hit| is_noise(&hit)) {
            return self.take(number, line, hits);
        }
        let mut rest = line.as_bytes().to_vec();
        for hit in hits.iter().filter(is_noise) {
            hit.hide(&mut rest);
            self.record(number, line, hit, false);
        }
        self.take(number, line, RULES.search(&rest));
    }

    fn take(&mut self, number: u64, line: &str, mut hits: Vec<Hit>) {
        hits.retain(|hit| {
            RULES.all[hit.rule].after.as_ref().is_none_or(|it| self.get(it).is_some())
        });
        let has = |role| hits.iter().any(|hit| RULES.all[hit.rule].role == role);
        let skipped = has(Role::Skip);
        if skipped || has(Role::Proof) || has(Role::Clue) || has(Role::Symptom) {
            hits.retain(|hit| !matches!(RULES.all[hit.rule].role, Role::Lead | Role::Failure));
        }
        hits.sort_by_key(|hit| hit.span().start);
        for hit in &hits {
            let rule = &RULES.all[hit.rule];
            match rule.role {
                Role::Success | Role::Restart => self.settle(),
                Role::Skip => {
                    let survivors = self.current.values_mut().filter(|found| found.rule.survivable);
                    survivors.for_each(|found| found.skipped = true);
                }
                _ => {}
            }
            self.limit = hit.size("limit").or(self.limit);
            self.record(number, line, hit, skipped && !rule.fatal);
        }
    }

    fn settle(&mut self) {
        let settled = std::mem::take(&mut self.current);
        let failed = |found: &Finding| {
            found.rule.role == Role::Symptom
                || found.rule.role == Role::Proof && !found.skipped && !found.rule.survivable
        };
        if settled.values().any(failed) {
            self.earlier = settled;
        }
    }

    fn record(&mut self, number: u64, line: &str, hit: &Hit, skipped: bool) {
        let rule = &RULES.all[hit.rule];
        self.current.retain(|_, found| !rule.ends.contains(&found.rule.name));
        let found = self.current.entry(hit.rule).or_insert_with(|| Finding {
            rule,
            first: number,
            last: number,
            quotes: Vec::new(),
            skipped,
            node: None,
            operator: None,
            size: None,
        });
        // What a build survived is not when it began to fail.
        if found.skipped && !skipped {
            found.first = number;
        }
        (found.last, found.skipped) = (number, skipped);
        found.node = found.node.take().or_else(|| hit.text("node"));
        found.operator = found.operator.take().or_else(|| hit.text("operator"));
        found.size = hit.size("size").or(found.size);
        let text = quote(line, hit.span().start);
        if !found.quotes.iter().any(|(at, kept)| *at == number || kept == text) {
            found.quotes.truncate(QUOTES - 1);
            found.quotes.push((number, text.to_owned()));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.current.values()
    }

    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Finding> + Clone {
        self.all().filter(move |found| found.rule.role == role)
    }

    pub fn get(&self, rule: &str) -> Option<&Finding> {
        self.all().find(|found| found.rule.name == rule)
    }

    /// The findings as they were before the last success or restart.
    pub fn earlier(&self) -> Self {
        Self { current: self.earlier.clone(), earlier: BTreeMap::new(), limit: self.limit }
    }
}
