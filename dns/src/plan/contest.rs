//! Settles the claims to one name.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Claim, Intent, Plan, Refusal, Update, Verdict, ZoneOptions,
    site::{Site, is_external_dns, occlusion},
    steps::{Goal, steps, withdraw_from_tie},
    wildcard::existing_names,
};
use crate::{Listing, Marker, Name, Provider, RecordData, RecordSet, RecordType};

/// A claim, and its place among the plan's verdicts.
type Entry<'a> = (usize, &'a Claim);

pub(super) struct Contest<'a> {
    listing: &'a Listing,
    options: &'a ZoneOptions,
    provider: &'a dyn Provider,
    /// The winning claim of each wildcard settled so far.
    wildcards: BTreeMap<&'a Name, &'a Claim>,
    existing: OnceCell<BTreeSet<Name>>,
    pub plan: Plan,
}

impl<'a> Contest<'a> {
    pub fn new(listing: &'a Listing, options: &'a ZoneOptions, provider: &'a dyn Provider, plan: Plan) -> Self {
        Self { listing, options, provider, wildcards: BTreeMap::new(), existing: OnceCell::new(), plan }
    }

    /// `claims` come oldest first.
    pub fn settle(&mut self, name: &'a Name, claims: &[Entry<'a>]) {
        let site = Site::survey(name, self.listing, self.options);
        let mut eligible = Vec::new();
        for &(index, claim) in claims.iter().filter(|(_, claim)| claim.intent == Intent::Publish) {
            match self.admit(claim, &site, claims) {
                Ok(()) => eligible.push((index, claim)),
                Err(refusal) => self.rule(index, Verdict::Refused(refusal)),
            }
        }
        let won = self.award(&site, &eligible, claims);
        let covering = eligible.first().and_then(|(_, winner)| self.covering_wildcard(winner, &site, claims));
        if let Some(wildcard) = covering {
            for &(index, _) in &eligible {
                if self.plan.verdicts.get(index) == Some(&Verdict::Publish) {
                    self.rule(index, Verdict::Covered(wildcard.clone()));
                }
            }
            return;
        }
        if let (Some(_), Some(&(_, winner)), true) = (&won, eligible.first(), name.is_wildcard()) {
            self.wildcards.insert(name, winner);
        }

        // A tenant can give up only what is held for it.
        let holders = || claims.iter().filter(|(_, claim)| site.marker.as_ref().is_some_and(|it| claim.answers_to(it)));
        let mut released = Vec::new();
        for &(index, claim) in holders().filter(|(_, claim)| claim.intent == Intent::Release) {
            self.rule(index, Verdict::Release);
            released.push(claim);
        }
        let staying: Vec<&Claim> = holders().map(|it| it.1).filter(|it| it.intent != Intent::Release).collect();
        let goal = won.or_else(|| remainder(&site, &released, &staying, |claim, set| self.renders(claim, set)));

        let (goal, changes, acquires) = match goal {
            Some(goal) => {
                let changes = steps(&site, &goal, self.options, self.provider);
                let acquires = !goal.sets.is_empty() && site.holder() != Some(&goal.namespace);
                (goal.sets, changes, acquires)
            }
            None => (Vec::new(), withdraw_from_tie(&site, self.options).into_iter().collect(), false),
        };
        if !changes.is_empty() {
            self.plan.updates.insert(name.clone(), Update { goal, changes, acquires });
        }
    }

    fn rule(&mut self, index: usize, verdict: Verdict) {
        if let Some(slot) = self.plan.verdicts.get_mut(index) {
            *slot = verdict;
        }
    }

    /// Whether the claim's tenant may have the name at all.
    fn admit(&self, claim: &Claim, site: &Site<'_>, claims: &[Entry<'_>]) -> Result<(), Refusal> {
        let name = site.name;
        if let Some(cause) = occlusion(name, self.listing, &self.options.domain) {
            return Err(Refusal::InUse(cause));
        }
        match self.options.take_over.get(name) {
            Some(namespace) if *namespace == claim.namespace || namespace == claim.publisher() => return Ok(()),
            Some(namespace) => return Err(Refusal::InUse(format!("the zone gives {name} to namespace {namespace}"))),
            None => {}
        }
        let take_over = "an administrator can hand it over with the DNSZone's spec.takeOver";
        if let Some(cause) = site.foreign_owner() {
            return Err(Refusal::InUse(format!("{cause}; {take_over}")));
        }
        if let Some(marker) = &site.marker
            && is_kept_from(claim, marker, site, claims)
        {
            return Err(Refusal::InUse(format!("{name} is held for namespace {}; {take_over}", marker.namespace)));
        }
        if site.is_held_for(claim) {
            return Ok(());
        }
        match self.wildcard_in_the_way(claim) {
            Some(wildcard) => Err(Refusal::UnderWildcard(format!(
                "{name} would take traffic from the wildcard {wildcard}, which is not this namespace's; \
                 an administrator can allow that with the DNSZone's spec.wildcardPolicy"
            ))),
            None => Ok(()),
        }
    }

    /// The wildcard of somebody else's that answers for the claim's name.
    fn wildcard_in_the_way(&self, claim: &Claim) -> Option<Name> {
        if self.options.share_wildcards {
            return None;
        }
        let ancestors = claim.name.ancestors().skip(usize::from(claim.name.is_wildcard()));
        for ancestor in ancestors.take_while(|ancestor| ancestor.is_within(&self.options.domain)) {
            let wildcard = ancestor.child("*");
            let is_published = self.listing.at(&wildcard).iter().any(|set| set.record_type.directs_traffic());
            let allowed = match self.wildcards.get(&wildcard) {
                Some(winner) => {
                    winner.namespace == claim.namespace
                        || winner.namespace == claim.publisher()
                        || winner.has_claimant_of(claim)
                        || (!is_published && claim.rank() < winner.rank())
                }
                None if is_published => Site::survey(&wildcard, self.listing, self.options).is_held_for(claim),
                // No wildcard answers for what lies below a name that exists.
                None if !self.listing.at(&ancestor).is_empty() => true,
                None => continue,
            };
            return (!allowed).then_some(wildcard);
        }
        None
    }

    /// The claimant's own wildcard, if it answers for the claim's name from two or more labels up. All of a claimant's
    /// names have the same targets, though they may be changed one at a time; nameless claims have nothing in common.
    fn covering_wildcard(&self, claim: &Claim, site: &Site<'_>, claims: &[Entry<'_>]) -> Option<Name> {
        if claim.claimant.is_empty() || site.marker_set.is_some() || !self.options.is_listed_whole {
            return None;
        }
        // Where wildcards are shared, only a marker keeps the name from an older claim that is not published yet.
        let is_threat = |(_, other): &Entry<'_>| other.namespace != claim.namespace && other.rank() < claim.rank();
        if self.options.share_wildcards && claims.iter().any(is_threat) {
            return None;
        }
        let mut branch = claim.name.clone();
        for ancestor in claim.name.ancestors() {
            let wildcard = ancestor.child("*");
            if let Some(holder) = self.wildcards.get(&wildcard) {
                let is_own = holder.has_claimant_of(claim);
                let exists = || self.existing.get_or_init(|| existing_names(self.listing)).contains(&branch);
                return (is_own && branch != claim.name && !exists()).then_some(wildcard);
            }
            if self.plan.updates.contains_key(&ancestor) {
                return None;
            }
            branch = ancestor;
        }
        None
    }

    /// Whether publishing `claim` would give exactly this set.
    fn renders(&self, claim: &Claim, set: &RecordSet) -> bool {
        let sets = claim.render(&self.options.domain, self.provider);
        sets.is_ok_and(|sets| sets.iter().any(|it| it.record_type == set.record_type && it.data == set.data))
    }

    /// Gives the name to the oldest claimant. `None` when it has nothing that can be published.
    fn award(&mut self, site: &Site<'_>, eligible: &[Entry<'_>], all: &[Entry<'_>]) -> Option<Goal> {
        let &(_, winner) = eligible.first()?;
        let listed = self.options.take_over.contains_key(site.name);
        let incumbent = site.is_held_for(winner);
        let seize = listed && (!incumbent || site.foreign_traffic().next().is_some());
        let mut sets: Vec<RecordSet> = Vec::new();
        let mut taken: Vec<&Claim> = Vec::new();
        let mut failed: Vec<&Claim> = Vec::new();
        for &(index, claim) in eligible {
            let older = if claim.has_claimant_of(winner) {
                taken.iter().copied().find(|other| other.record_type.excludes(&claim.record_type))
            } else {
                Some(winner)
            };
            if let Some(older) = older {
                let cause = format!("{} belongs to the older DNSRecord {}/{}", site.name, older.publisher(), older.id);
                self.rule(index, Verdict::Refused(Refusal::InUse(cause)));
                continue;
            }
            taken.push(claim);
            let rendered = claim.render(&self.options.domain, self.provider);
            match rendered.and_then(|new| check_room(site, &new, seize).map(|()| new)) {
                Ok(new) => {
                    sets.extend(new);
                    self.rule(index, Verdict::Publish);
                }
                Err(refusal) => {
                    failed.push(claim);
                    self.rule(index, Verdict::Refused(refusal));
                }
            }
        }
        if sets.is_empty() {
            return None;
        }
        if incumbent {
            // A mistake in a claim must not delete what it published while it was right.
            let kept = site.owned.iter().filter(|set| failed.iter().any(|claim| stands_for(claim, set)));
            sets.extend(kept.map(|&set| set.clone()));
            // Nor does one address family take the other's place while that is unmanaged or denied.
            let is_left_alone = |set: &RecordSet| {
                let mut own = all.iter().filter(|(_, it)| it.has_claimant_of(winner));
                own.any(|(_, claim)| {
                    matches!(claim.intent, Intent::Unmanaged | Intent::Denied) && stands_for(claim, set)
                }) && !sets.iter().any(|new| new.record_type.excludes(&set.record_type))
            };
            let kept: Vec<RecordSet> =
                site.owned.iter().filter(|set| is_left_alone(set)).map(|&set| set.clone()).collect();
            sets.extend(kept);
        }
        let granted = listed || (incumbent && site.marker.as_ref().is_some_and(|marker| marker.granted));
        Some(Goal { namespace: winner.namespace.clone(), via: winner.via.clone(), sets, granted, seize })
    }
}

/// Whether the marker keeps its name from `claim`. Age decides only among those that it lets through.
fn is_kept_from(claim: &Claim, marker: &Marker, site: &Site<'_>, claims: &[Entry<'_>]) -> bool {
    if claim.namespace == marker.namespace {
        return false;
    }
    if claim.answers_to(marker) {
        // A name passes between a publisher's tenants within one Gateway, and not while its holder has it on another.
        let has_it_elsewhere = |(_, other): &Entry<'_>| {
            other.namespace == marker.namespace
                && matches!(other.intent, Intent::Publish | Intent::Unmanaged)
                && !other.has_claimant_of(claim)
        };
        return claims.iter().any(has_it_elsewhere);
    }
    let has = |intent| claims.iter().any(|(_, other)| other.answers_to(marker) && other.intent == intent);
    let is_given_up = !has(Intent::Unmanaged) && (has(Intent::Release) || has(Intent::Denied));
    has(Intent::Publish) || (!is_given_up && !site.owned.is_empty())
}

/// What a name that nobody has won keeps, given the claims of the namespace for which it is marked.
fn remainder(
    site: &Site<'_>,
    released: &[&Claim],
    staying: &[&Claim],
    renders: impl Fn(&Claim, &RecordSet) -> bool,
) -> Option<Goal> {
    let marker = site.marker.as_ref()?;
    if released.is_empty() && staying.iter().any(|claim| claim.intent == Intent::Unmanaged) {
        return None;
    }
    let is_released = |set: &RecordSet| {
        released.iter().any(|gone| {
            // A claim that had lost to an older one published nothing, and an older one may have handed over already.
            let has_taken_over =
                |claim: &Claim| claim.intent == Intent::Unmanaged && renders(claim, set) && !renders(gone, set);
            let keeps = |claim: &&Claim| match claim.has_claimant_of(gone) {
                true => stands_for(claim, set),
                false => claim.rank() < gone.rank() || has_taken_over(claim),
            };
            !staying.iter().any(keeps)
        })
    };
    let sets = site.owned.iter().filter(|set| !is_released(set)).map(|&set| set.clone()).collect();
    Some(Goal {
        namespace: marker.namespace.clone(),
        via: marker.via.clone(),
        sets,
        granted: marker.granted,
        seize: false,
    })
}

fn stands_for(claim: &Claim, set: &RecordSet) -> bool {
    match set.data {
        RecordData::Alias { .. } => claim.record_type == RecordType::Cname,
        RecordData::Values { .. } | RecordData::Opaque => claim.record_type == set.record_type,
    }
}

/// Refuses `new` if it cannot stand beside a foreign set that is to stay.
fn check_room(site: &Site<'_>, new: &[RecordSet], seize: bool) -> Result<(), Refusal> {
    let goes = |set: &RecordSet| {
        let replaceable = set.record_type.directs_traffic()
            || (set.record_type == RecordType::Txt && set.values().all(is_external_dns));
        seize && replaceable && set.data != RecordData::Opaque
    };
    let clashes = |set: &RecordSet| {
        (seize && set.record_type.directs_traffic()) || new.iter().any(|it| it.record_type.excludes(&set.record_type))
    };
    match site.foreign.iter().find(|set| !goes(set) && clashes(set)) {
        Some(set) => Err(Refusal::InUse(format!(
            "{} has a record of type {} that Portico does not own and that leaves no room for this one",
            set.name, set.record_type
        ))),
        None => Ok(()),
    }
}
