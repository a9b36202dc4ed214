//! Names that a shared Gateway's namespace publishes for the tenants that hold them.

use portico_dns::{ClaimState::*, Intent::*, *};

use crate::memory::*;

fn of(tenant: &str, created: i64, wanted: &str) -> Claim {
    Claim { namespace: tenant.into(), via: Some("infra".into()), ..claim("infra/shared", created, wanted) }
}

fn holders(zone: &Memory) -> Vec<(String, Option<String>)> {
    zone.markers().into_iter().map(|marker| (marker.namespace, marker.via)).collect()
}

#[tokio::test]
async fn a_name_passes_between_a_gateway_and_its_tenants_without_a_change_to_its_records() {
    const FOUR: &str = "www.example.com A 192.0.2.1";
    const SIX: &str = "www.example.com AAAA ::1";
    for batching in [ATOMIC, SINGLE] {
        let zone = Memory::new(batching, &[]);
        let mut portico = Installation::new(zone.clone(), options("one"));
        let own = |wanted| claim("infra/shared", 5, wanted);
        let older = claim("other/g", 1, "www.example.com A 192.0.2.9");
        portico.pass(&[own(FOUR), own(SIX)]).await;
        // The two address families follow one at a time.
        for (four, six, holder) in [
            (of("shop", 5, FOUR), own(SIX), "shop"),
            (of("shop", 5, FOUR), of("shop", 5, SIX), "shop"),
            (with(Denied, &of("blog", 5, FOUR)), of("shop", 5, SIX), "shop"),
            (of("blog", 5, FOUR), of("shop", 5, SIX), "blog"),
            (own(FOUR), own(SIX), "infra"),
        ] {
            let outcomes = portico.pass(&[four, six, older.clone()]).await;
            assert_eq!(outcomes[1], Published);
            assert_refused(&outcomes[2], &format!("held for namespace {holder}"));
            assert_eq!(zone.records(), [FOUR, SIX]);
            assert_eq!(holders(&zone), [(holder.to_owned(), (holder != "infra").then(|| "infra".to_owned()))]);
        }
        portico.pass(&[with(Release, &of("news", 5, FOUR)), with(Release, &of("news", 5, SIX))]).await;
        assert_eq!((zone.records(), zone.markers()), (vec![], vec![]));
    }
}

#[tokio::test]
async fn a_tenant_takes_its_name_to_a_gateway_of_its_own() {
    let zone = Memory::new(ATOMIC, &[]);
    let mut portico = Installation::new(zone.clone(), options("one"));
    portico.pass(&[of("shop", 1, "www.example.com A 192.0.2.1")]).await;
    let claims = [of("blog", 1, "www.example.com A 192.0.2.1"), claim("shop/own", 9, "www.example.com A 192.0.2.2")];
    assert_refused(&portico.pass(&claims).await[0], "held for namespace shop");
    assert_eq!(zone.records(), ["www.example.com A 192.0.2.2"]);
}

#[tokio::test]
async fn a_takeover_and_a_wildcard_tell_tenants_apart() {
    let zone = Memory::new(ATOMIC, &["pay.example.com A 198.51.100.1", "old.example.com A 198.51.100.1"]);
    let take_over = [(name("pay.example.com"), "shop".into()), (name("old.example.com"), "infra".into())].into();
    let mut portico = Installation::new(zone, ZoneOptions { take_over, ..options("one") });
    assert_refused(&portico.pass(&[of("blog", 1, "pay.example.com A 192.0.2.1")]).await[0], "to namespace shop");
    let outcomes = portico
        .pass(&[
            of("shop", 1, "pay.example.com A 192.0.2.1"),
            of("blog", 1, "old.example.com A 192.0.2.1"),
            claim("infra/shared", 1, "*.apps.example.com A 192.0.2.1"),
            of("blog", 2, "blog.apps.example.com A 192.0.2.1"),
            claim("shop/own", 1, "*.shop.example.com A 192.0.2.2"),
            of("shop", 2, "www.shop.example.com A 192.0.2.1"),
            of("blog", 2, "login.shop.example.com A 192.0.2.1"),
        ])
        .await;
    assert_eq!(outcomes[..6], vec![Published; 6]);
    assert!(matches!(outcomes[6], Refused(Refusal::UnderWildcard(_))), "{outcomes:?}");
}

#[tokio::test]
async fn a_tenant_of_another_gateway_in_the_same_namespace_does_not_take_a_name() {
    const HELD: &str = "www.example.com A 192.0.2.1";
    let rival = Claim { claimant: "second".into(), ..of("blog", 1, "www.example.com A 192.0.2.9") };
    for holder in [of("shop", 5, HELD), claim("infra/shared", 5, HELD)] {
        let zone = Memory::new(ATOMIC, &[]);
        let mut portico = Installation::new(zone.clone(), options("one"));
        portico.pass(std::slice::from_ref(&holder)).await;
        for intent in [Publish, Unmanaged, Publish] {
            let outcomes = portico.pass(&[rival.clone(), with(intent, &holder)]).await;
            assert_refused(&outcomes[0], &format!("held for namespace {}", holder.namespace));
            assert_eq!(zone.records(), [HELD]);
        }
    }
}
