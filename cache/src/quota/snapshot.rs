//! What is known of the limits, in a form that outlives a process.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::books::{Books, Policy};
use super::budget::SavedBudget;
use super::cooldown::Cooldown;
use super::throttles::SavedCounter;

/// The budgets, cooldowns and counted limits of every account, from [`QuotaManager::snapshot`].
///
/// Store it through serde. It names accounts by fingerprint or by their configured name, and holds no token.
///
/// [`QuotaManager::snapshot`]: super::QuotaManager::snapshot
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuotaSnapshot {
    /// By upstream, then by account.
    pub(super) upstreams: BTreeMap<String, BTreeMap<String, SavedBooks>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SavedBooks {
    budgets: BTreeMap<String, SavedBudget>,
    cooldowns: BTreeMap<String, Cooldown>,
    counters: Vec<SavedCounter>,
}

impl Books {
    /// `None` if nothing is known that could hold a request back.
    pub(super) fn save(&self, now: DateTime<Utc>) -> Option<SavedBooks> {
        let budgets = self.budgets.iter().filter_map(|(name, budget)| Some((name.clone(), budget.save(now)?)));
        let cooldowns = self.cooldowns.iter().filter(|(_, pause)| !pause.is_forgotten(now));
        let saved = SavedBooks {
            budgets: budgets.collect(),
            cooldowns: cooldowns.map(|(scope, pause)| (scope.clone(), pause.clone())).collect(),
            counters: self.throttles.save(now),
        };
        (saved != SavedBooks::default()).then_some(saved)
    }

    /// Takes what `saved` knows and these books do not.
    pub(super) fn restore(&mut self, saved: SavedBooks, policy: &dyn Policy, now: DateTime<Utc>) {
        for (resource, saved) in saved.budgets {
            let is_new = !self.budgets.contains_key(&resource);
            if let Some(budget) = self.budget(&resource, || policy.budget(&resource), now).filter(|_| is_new) {
                budget.restore(saved);
            }
        }
        for (scope, pause) in saved.cooldowns {
            if self.cooldowns.get(&scope).is_none_or(|known| known.reset.ends < pause.reset.ends) {
                self.cooldowns.insert(scope, Cooldown { is_probing: false, ..pause });
            }
        }
        self.throttles.restore(saved.counters, policy.throttles());
    }
}
