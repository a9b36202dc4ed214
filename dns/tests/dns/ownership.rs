//! Who gets a name, and what is never touched. Each test runs against an atomic provider and one that is not.

use std::sync::Arc;

use portico_dns::{ClaimState::*, Intent::*, *};

use crate::memory::*;

fn zones(sets: &[&str]) -> [(Arc<Memory>, Installation); 2] {
    [ATOMIC, SINGLE].map(|batching| {
        let zone = Memory::new(batching, sets);
        (zone.clone(), Installation::new(zone, options("one")))
    })
}

fn taking_over(taken: &str, namespace: &str) -> ZoneOptions {
    ZoneOptions { take_over: [(name(taken), namespace.to_owned())].into(), ..options("one") }
}

#[tokio::test]
async fn the_marker_format_is_fixed() {
    let zone = Memory::new(ATOMIC, &[]);
    let claims =
        [claim("shop/a", 1, "*.apps.example.com A 192.0.2.1"), claim("shop/a", 1, "*.apps.example.com AAAA ::1")];
    Installation::new(zone.clone(), options("one")).pass(&claims).await;
    let state = zone.state();
    let marker =
        state.listing.get(&name("a303882f63a443902998796bd7724f3d._portico.example.com"), &RecordType::Txt).unwrap();
    let text = "heritage=portico,v=1,owner=one,namespace=shop,name=*.apps.example.com,types=A+AAAA";
    assert_eq!(marker.values().collect::<Vec<_>>(), [text]);
    assert_eq!(Marker::parse(&format!("{text},later=key")), Marker::parse(text));
    assert_eq!(Marker::parse(&text.replace("v=1", "v=2")), None);
    assert_eq!(OwnerId::derive("uid", "portico.dev/gateway-controller").to_string(), "9ec492c9cb72a582");
}

#[tokio::test]
async fn a_foreign_record_stays_even_when_its_loser_is_deleted() {
    for existing in ["A 198.51.100.1", "A 192.0.2.1", "AAAA 2001:db8::1", "CNAME router.example.net"] {
        let existing = format!("*.apps.example.com {existing}");
        for (zone, mut portico) in zones(&[&existing]) {
            let wanted = claim("a/gateway", 1, "*.apps.example.com A 192.0.2.1");
            assert_refused(&portico.pass(std::slice::from_ref(&wanted)).await[0], "does not own");
            assert_eq!(portico.pass(&[with(Release, &wanted)]).await, [Absent]);
            assert_eq!(zone.state().writes, 0);
        }
    }
}

#[tokio::test]
async fn the_oldest_claim_wins_then_the_first_by_name_and_the_next_is_promoted() {
    for (zone, mut portico) in zones(&[]) {
        let late = claim("a/a", 2, "x.example.com A 192.0.2.1");
        let second = claim("b/two", 1, "x.example.com A 192.0.2.2");
        let first = claim("b/one", 1, "x.example.com A 192.0.2.3");
        portico.pass(std::slice::from_ref(&second)).await;
        let outcomes = portico.pass(&[late.clone(), second.clone(), first.clone()]).await;
        assert_refused(&outcomes[0], "held for namespace b");
        assert_refused(&outcomes[1], "b/one");
        assert_eq!(zone.records(), ["x.example.com A 192.0.2.3"]);

        let outcomes = portico.pass(&[late.clone(), with(Release, &second), first.clone()]).await;
        assert_eq!(outcomes[1..], [Absent, Published]);
        assert_eq!(zone.records(), ["x.example.com A 192.0.2.3"]);

        assert_eq!(portico.pass(&[late, with(Release, &first)]).await, [Published, Absent]);
        assert_eq!(zone.records(), ["x.example.com A 192.0.2.1"]);
        assert_eq!(zone.markers()[0].namespace, "a");
    }
}

#[tokio::test]
async fn age_decides_a_name_that_nobody_holds() {
    for (zone, mut portico) in zones(&[]) {
        let claims = [claim("a/g", 2, "x.example.com A 192.0.2.1"), claim("b/g", 1, "x.example.com A 192.0.2.2")];
        assert_eq!(portico.pass(&claims).await[1], Published);
        assert_eq!(zone.records(), ["x.example.com A 192.0.2.2"]);
    }
}

#[tokio::test]
async fn an_older_claim_that_wakes_up_does_not_take_a_name_that_its_holder_still_claims() {
    let holder = claim("a/g", 5, "pay.example.com A 192.0.2.1");
    let six = claim("a/g", 5, "pay.example.com AAAA ::1");
    let sleeper = claim("b/g", 1, "pay.example.com A 192.0.2.2");
    for asleep in [Unmanaged, Denied] {
        for held_by in [vec![holder.clone()], vec![with(Unmanaged, &holder), with(Release, &six)]] {
            for (zone, mut portico) in zones(&[]) {
                portico.pass(&[with(asleep, &sleeper), holder.clone()]).await;
                let outcomes = portico.pass(&[std::slice::from_ref(&sleeper), &held_by].concat()).await;
                assert_refused(&outcomes[0], "held for namespace a");
                assert_eq!(zone.records(), ["pay.example.com A 192.0.2.1"]);

                zone.state().listing.remove(&name("pay.example.com"), &RecordType::A);
                assert_eq!(portico.pass(&[sleeper.clone(), holder.clone()]).await[1], Published, "after drift");
                assert_eq!(portico.pass(&[sleeper.clone(), with(Release, &holder)]).await, [Published, Absent]);
            }
        }
    }
}

#[tokio::test]
async fn a_name_is_not_left_to_its_wildcard_while_an_older_claim_lies_in_wait() {
    let zone = Memory::new(ATOMIC, &[]);
    let mut portico = Installation::new(zone.clone(), ZoneOptions { share_wildcards: true, ..options("one") });
    let sleeper = claim("b/g", 1, "pay.eu.example.com A 192.0.2.2");
    let own = [claim("a/g", 5, "*.example.com A 192.0.2.1"), claim("a/g", 5, "pay.eu.example.com A 192.0.2.1")];
    portico.pass(&[&[with(Unmanaged, &sleeper)][..], &own].concat()).await;
    assert_refused(&portico.pass(&[&[sleeper][..], &own].concat()).await[0], "held for namespace a");
}

#[tokio::test]
async fn a_moved_name_has_exactly_the_current_addresses() {
    for (zone, mut portico) in zones(&[]) {
        let old =
            [claim("a/old", 1, "app.example.com A 192.0.2.1 192.0.2.9"), claim("a/old", 1, "app.example.com AAAA ::1")];
        assert_eq!(portico.pass(&old).await, [Published, Published]);
        let moved = [with(Release, &old[0]), with(Release, &old[1]), claim("a/new", 2, "app.example.com A 192.0.2.2")];
        assert_eq!(portico.pass(&moved).await, [Absent, Absent, Published]);
        assert_eq!(zone.records(), ["app.example.com A 192.0.2.2"]);
        portico.pass(&[claim("a/new", 2, "app.example.com A 192.0.2.3")]).await;
        assert_eq!(zone.records(), ["app.example.com A 192.0.2.3"]);
    }
}

#[tokio::test]
async fn a_name_that_moves_back_outlasts_the_record_that_it_first_left() {
    for (zone, mut portico) in zones(&[]) {
        let old = claim("a/old", 1, "app.example.com A 192.0.2.1");
        let new = claim("a/new", 2, "app.example.com A 192.0.2.2");
        portico.pass(std::slice::from_ref(&old)).await;
        portico.pass(&[with(Release, &old), new.clone()]).await;
        assert_eq!(portico.pass(&[with(Release, &old), with(Unmanaged, &new)]).await[0], Absent);
        assert_eq!(zone.records(), ["app.example.com A 192.0.2.2"]);

        portico.pass(&[with(Release, &old), with(Release, &new)]).await;
        assert_eq!(zone.records(), [""; 0]);
    }
}

#[tokio::test]
async fn two_installations_leave_each_other_alone_and_a_restore_resumes() {
    for (zone, mut one) in zones(&[]) {
        let mut two = Installation::new(zone.clone(), options("two"));
        let (dev, prod) =
            (claim("a/g", 1, "dev.example.com A 192.0.2.1"), claim("a/g", 1, "prod.example.com A 192.0.2.2"));
        one.pass(std::slice::from_ref(&dev)).await;
        let report = two.pass_after(1.0, &[prod.clone(), dev.clone()]).await;
        assert_refused(&report.outcomes[1], "another Portico installation (owner ID one)");
        assert_eq!(two.pass(&[prod, with(Release, &dev)]).await, [Published, Absent]);
        assert_eq!(one.pass_after(3600.0, &[dev]).await.orphans, []);
        assert_eq!(zone.records(), ["dev.example.com A 192.0.2.1", "prod.example.com A 192.0.2.2"]);

        let mut restored = Installation::new(zone.clone(), options("one"));
        assert_eq!(restored.pass(&[claim("a/g", 9, "dev.example.com A 192.0.2.7")]).await, [Published]);
    }
    assert_ne!(OwnerId::derive("a", "controller"), OwnerId::derive("b", "controller"));
    assert_ne!(OwnerId::derive("a", "controller"), OwnerId::derive("a", "other"));
}

#[tokio::test]
async fn a_missing_claim_makes_an_orphan_that_no_other_tenant_can_take_or_delete() {
    for (zone, mut portico) in zones(&[]) {
        portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.1")]).await;
        let report = portico.pass_after(3600.0, &[]).await;
        assert_eq!(report.orphans.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), ["www.example.com"]);
        let stranger = claim("b/g", 2, "www.example.com A 192.0.2.2");
        assert_refused(&portico.pass(std::slice::from_ref(&stranger)).await[0], "held for namespace a");
        assert_eq!(portico.pass(&[with(Release, &stranger)]).await, [Absent]);
        assert_eq!(zone.records(), ["www.example.com A 192.0.2.1"]);
        assert_eq!(portico.pass(&[claim("a/again", 3, "www.example.com A 192.0.2.3")]).await, [Published]);
    }
}

#[tokio::test]
async fn unmanaged_and_denied_claims_keep_what_they_published() {
    for intent in [Unmanaged, Denied] {
        for (zone, mut portico) in zones(&[]) {
            portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.1")]).await;
            let moved = claim("a/g", 1, "www.example.com A 192.0.2.2");
            assert_eq!(portico.pass_after(3600.0, &[with(intent, &moved)]).await.orphans, []);
            assert_eq!(zone.records(), ["www.example.com A 192.0.2.1"]);
            assert_eq!(portico.pass(&[moved]).await, [Published]);
            assert_eq!(zone.records(), ["www.example.com A 192.0.2.2"]);
        }
    }
}

#[tokio::test]
async fn an_unmanaged_address_family_stays_beside_the_other_but_not_beside_a_cname() {
    for (zone, mut portico) in zones(&[]) {
        let six = claim("a/g", 1, "www.example.com AAAA ::1");
        portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.1"), six.clone()]).await;
        portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.2"), with(Unmanaged, &six)]).await;
        assert_eq!(zone.records(), ["www.example.com A 192.0.2.2", "www.example.com AAAA ::1"]);
        portico.pass(&[claim("a/g", 1, "www.example.com CNAME lb.example.net"), with(Unmanaged, &six)]).await;
        assert_eq!(zone.records(), ["www.example.com CNAME lb.example.net"]);
    }
}

#[tokio::test]
async fn deleting_a_loser_leaves_the_record_of_an_unmanaged_or_broken_neighbour() {
    for (zone, mut portico) in zones(&[]) {
        let (holder, loser) =
            (claim("a/g", 1, "www.example.com A 192.0.2.1"), claim("a/h", 2, "www.example.com A 192.0.2.2"));
        portico.pass(&[holder.clone(), loser.clone()]).await;
        for neighbour in [with(Unmanaged, &holder), claim("a/g", 1, "www.example.com A nonsense")] {
            assert_eq!(portico.pass(&[neighbour, with(Release, &loser)]).await[1], Absent);
            assert_eq!(zone.records(), ["www.example.com A 192.0.2.1"]);
        }
    }
}

#[tokio::test]
async fn an_invalid_claim_names_its_fault_and_deletes_nothing() {
    for (zone, mut portico) in zones(&[]) {
        portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.1")]).await;
        for (wanted, cause) in [
            ("www.example.com A 2001:db8::1", "not an address for an A record"),
            ("www.example.com AAAA 192.0.2.1", "not an address for an AAAA record"),
            ("www.example.com A", "there is none"),
            ("www.example.com CNAME a.test b.test", "exactly one"),
            ("www.example.com CNAME www.example.com", "cannot point at"),
            ("www.example.com CNAME 192.0.2.1", "cannot point at"),
            ("www.example.com CNAME a..test", "empty label"),
            ("www.example.net A 192.0.2.1", "outside the zone"),
            ("x._portico.example.com A 192.0.2.1", "reserved"),
        ] {
            assert_refused(&portico.pass(&[claim("a/g", 1, wanted)]).await[0], cause);
            assert_eq!(zone.records(), ["www.example.com A 192.0.2.1"]);
        }
    }
}

#[tokio::test]
async fn a_set_that_someone_adds_beside_ours_is_not_ours() {
    for (zone, mut portico) in zones(&[]) {
        portico.pass(&[claim("a/g", 1, "www.example.com A 192.0.2.1")]).await;
        zone.state().listing.insert(set("www.example.com AAAA 2001:db8::9"));
        let both = [claim("a/g", 1, "www.example.com A 192.0.2.2"), claim("a/g", 1, "www.example.com AAAA ::1")];
        let outcomes = portico.pass(&both).await;
        assert_eq!(outcomes[0], Published);
        assert_refused(&outcomes[1], "type AAAA");
        assert_refused(&portico.pass(&[claim("a/g", 1, "www.example.com CNAME lb.test")]).await[0], "no room");
        portico.pass(&both.map(|it| with(Release, &it))).await;
        assert_eq!(zone.records(), ["www.example.com AAAA 2001:db8::9"]);
        assert_eq!(zone.markers(), []);
    }
}

#[tokio::test]
async fn the_apex_gets_addresses_or_an_alias_but_never_a_cname() {
    for (zone, mut portico) in zones(&["example.com TXT v=spf1", "example.com NS ns.test"]) {
        assert_refused(&portico.pass(&[claim("a/g", 1, "example.com CNAME lb.test")]).await[0], "apex");
        assert_eq!(portico.pass(&[claim("a/g", 1, "example.com A 192.0.2.1")]).await, [Published]);
        let alias = claim("a/g", 1, "example.com CNAME lb.elb.test");
        assert_eq!(portico.pass(std::slice::from_ref(&alias)).await, [Published]);
        assert_eq!(zone.records()[..2], ["example.com A alias:lb.elb.test", "example.com AAAA alias:lb.elb.test"]);
        portico.pass(&[with(Release, &alias)]).await;
        assert_eq!(zone.records(), ["example.com TXT v=spf1", "example.com NS ns.test"]);
    }
}

#[tokio::test]
async fn nothing_is_published_below_a_delegation() {
    for (zone, mut portico) in zones(&["sub.example.com NS ns.test"]) {
        for wanted in ["sub.example.com A 192.0.2.1", "*.x.sub.example.com A 192.0.2.1"] {
            assert_refused(&portico.pass(&[claim("a/g", 1, wanted)]).await[0], "another zone");
        }
        assert_eq!(zone.state().writes, 0);
    }
}

#[tokio::test]
async fn a_name_under_another_tenants_wildcard_needs_the_zones_consent() {
    for (zone, mut portico) in zones(&["*.legacy.example.com A 198.51.100.1"]) {
        let claims = [
            claim("a/g", 5, "*.apps.example.com A 192.0.2.1"),
            claim("a/h", 6, "own.apps.example.com A 192.0.2.2"),
            claim("b/g", 4, "older.apps.example.com A 192.0.2.3"),
            claim("b/g", 6, "apps.example.com A 192.0.2.3"),
            claim("b/g", 6, "login.apps.example.com A 192.0.2.3"),
            claim("b/g", 6, "*.deep.apps.example.com A 192.0.2.3"),
            claim("a/g", 1, "login.legacy.example.com A 192.0.2.1"),
        ];
        for _ in 0..2 {
            let outcomes = portico.pass(&claims).await;
            assert_eq!(outcomes[..4], [Published, Published, Published, Published]);
            assert!(outcomes[4..].iter().all(|it| matches!(it, Refused(Refusal::UnderWildcard(_)))), "{outcomes:?}");
        }
        // A claim that lies in wait does not keep the wildcard's own tenant from the name.
        let own = [claims[0].clone(), claims[4].clone(), claim("a/g", 9, "login.apps.example.com A 192.0.2.1")];
        assert_eq!(portico.pass(&own).await[2], Published);

        let mut sharing = Installation::new(zone, ZoneOptions { share_wildcards: true, ..options("one") });
        assert_eq!(sharing.pass(&claims[5..]).await, [Published, Published]);
    }
}

#[tokio::test]
async fn names_of_external_dns_are_taken_over_only_one_by_one_and_only_when_listed() {
    let theirs = "heritage=external-dns,external-dns/owner=default";
    let (old_style, new_style) =
        (format!("www.example.com TXT {theirs} spf"), format!("cname-www.example.com TXT {theirs}"));
    let reserved = format!("a-api.example.com TXT {theirs}");
    for (zone, mut portico) in zones(&["www.example.com A 198.51.100.1", &old_style, &new_style, &reserved]) {
        let claims = [
            claim("a/g", 5, "www.example.com A 192.0.2.1"),
            claim("a/g", 5, "api.example.com A 192.0.2.1"),
            claim("b/g", 1, "www.example.com A 192.0.2.2"),
        ];
        portico.pass(&claims).await.iter().for_each(|outcome| assert_refused(outcome, "external-dns"));
        assert_eq!(zone.state().writes, 0);

        let outcomes = Installation::new(zone.clone(), taking_over("www.example.com", "a")).pass(&claims).await;
        assert_eq!(outcomes[0], Published);
        assert_refused(&outcomes[1], "external-dns");
        let expected = [&reserved, "www.example.com A 192.0.2.1", "www.example.com TXT spf"];
        assert_eq!(zone.records(), expected);

        // With the entry gone again, the older claim of another tenant still does not get the name.
        assert_refused(&portico.pass(&claims).await[2], "held for namespace a");
        assert_eq!(zone.records(), expected);
    }
}

#[tokio::test]
async fn a_takeover_displaces_another_installation_but_never_a_weighted_set() {
    for (zone, _) in zones(&[]) {
        let mut other = Installation::new(zone.clone(), options("two"));
        let theirs = claim("a/g", 1, "www.example.com CNAME lb.test");
        other.pass(std::slice::from_ref(&theirs)).await;
        let ours = [claim("a/g", 1, "www.example.com A 192.0.2.1")];
        assert_eq!(Installation::new(zone.clone(), taking_over("www.example.com", "a")).pass(&ours).await, [Published]);
        // The other installation still remembers the name as its own.
        assert_eq!(other.pass_after(1.0, &[with(Release, &theirs)]).await.outcomes, [Absent]);
        assert_eq!(zone.records(), ["www.example.com A 192.0.2.1"]);

        zone.state().listing.insert(RecordSet::opaque(name("api.example.com"), RecordType::A));
        let mut taking = Installation::new(zone.clone(), taking_over("api.example.com", "a"));
        assert_refused(&taking.pass(&[claim("a/g", 1, "api.example.com AAAA ::1")]).await[0], "no room");
    }
}

#[tokio::test]
async fn a_tied_marker_is_withdrawn() {
    let location = Marker::location(&name("www.example.com"), &name("example.com"));
    let marker =
        |owner| format!("heritage=portico,v=1,owner={owner},namespace=a,name=www.example.com,types=,pending=0");
    let zone = Memory::new(SINGLE, &[&format!("{location} TXT {} {}", marker("one"), marker("two"))]);
    let claims = [claim("a/g", 1, "www.example.com A 192.0.2.1")];
    assert_refused(&Installation::new(zone.clone(), options("one")).pass(&claims).await[0], "owner ID two");
    assert_eq!(Installation::new(zone, options("two")).pass(&claims).await, [Published]);
}
