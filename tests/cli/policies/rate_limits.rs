//! Local rate limits. Global ones share their descriptors, and are tested with their service.

use super::jwt::Issuer;
use super::*;

fn limit(requests: u32, per: Value) -> Value {
    json!({"requests": requests, "unit": "Day", "per": per})
}

fn local(rule: Value) -> Value {
    json!({"rateLimit": {"local": {"rules": [rule]}}})
}

#[tokio::test]
async fn each_key_has_a_budget_of_its_own() {
    let issuer = Issuer::new("staff", false);
    let free_plan = with(limit(1, json!([])), "headers", [json!({"name": "X-Plan", "value": "100%"})]);
    let policies = [
        ("all", local(limit(2, json!([])))),
        ("address", local(limit(1, json!([{"type": "ClientAddress"}])))),
        ("header", local(limit(1, json!([{"type": "Header", "name": "X-Tenant"}])))),
        ("claim", local(limit(1, json!([{"type": "Claim", "name": "sub"}])))),
        ("plan", local(free_plan)),
    ];
    let mut tokens = on_rule("SecurityPolicy", "claim", json!({"jwt": {"providers": [issuer.provider()]}}));
    tokens["metadata"]["name"] = json!("tokens");
    let run = Run::start(&[site("TrafficPolicy", &policies), tokens, backend("app").await]).await;
    let [alice, bob, nobody] =
        [json!({"sub": "alice"}), json!({"sub": "bob"}), json!({})].map(|claims| issuer.bearer(claims));

    for host in TWO_HOSTS {
        let statuses = async |path, requests: &[(u8, &str, &str)]| {
            let mut statuses = Vec::new();
            for (client, name, value) in requests {
                statuses.push(send_from(*client, &run, request(host, path).header(*name, *value)).await.status);
            }
            statuses
        };
        let first = run.get(host, "/all").await;
        assert_eq!([first.header("x-ratelimit-limit"), first.header("x-ratelimit-remaining")], ["2", "1"], "{host}");
        assert_eq!(statuses("/all", &[(8, "a", ""), (9, "a", "")]).await, [200, 429], "{host}");
        assert_eq!(statuses("/address", &[(8, "a", ""), (8, "a", ""), (9, "a", "")]).await, [200, 429, 200], "{host}");

        let tenants = [("x-tenant", "a"), ("x-tenant", "b"), ("x-tenant", ""), ("x-other", "a")];
        let twice: Vec<_> = tenants.iter().flat_map(|(name, value)| [(8, *name, *value); 2]).collect();
        assert_eq!(statuses("/header", &twice).await, [200, 429].repeat(4), "{host}");
        let twice: Vec<_> =
            [&alice, &bob, &nobody].iter().flat_map(|token| [(8, "authorization", token.as_str()); 2]).collect();
        assert_eq!(statuses("/claim", &twice).await, [200, 429].repeat(3), "{host}");

        assert_eq!(statuses("/plan", &[(8, "x-plan", "100%"); 2]).await, [200, 429], "{host}");
        let uncounted = run.get(host, "/plan").await;
        assert_eq!([uncounted.answer(), uncounted.header("x-ratelimit-limit")], ["app", ""], "{host}");
    }
}

#[tokio::test]
async fn a_limit_by_address_also_counts_wrong_passwords() {
    let by_address = local(limit(2, json!([{"type": "ClientAddress"}])));
    let policies =
        [on_gateway("TrafficPolicy", "limit", by_address), on_gateway("SecurityPolicy", "login", basic_auth())];
    let run = Run::start(&[site_with([]), list(policies), users(), backend("app").await]).await;

    for host in TWO_HOSTS {
        for expected in [401, 401, 429] {
            assert_eq!(run.get(host, "/").await.status, expected, "{host}");
        }
    }
}
