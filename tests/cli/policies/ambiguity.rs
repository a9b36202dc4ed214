//! Requests that the proxy and a backend, or the proxy before it, could read in different ways.

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::*;

async fn start(security: Value, clients: Value) -> Run {
    let site = site("SecurityPolicy", &[("admin", security)]);
    Run::start(&[site, on_gateway("ClientPolicy", "clients", clients), users(), backend("app").await]).await
}

#[tokio::test]
async fn two_hosts_in_one_request_get_400() {
    let run = start(basic_auth(), json!({})).await;

    for first in ["exact.test", "exact.test:80", "any.wild.test", "other.example"] {
        for rest in ["\r\nhost: exact.test", "\r\nhost: any.wild.test", ",exact.test", "@exact.test"] {
            assert_contains(&fetch(&run, &format!("{first}{rest}"), "/").await, "HTTP/1.1 400 ");
        }
    }
    assert_eq!(run.get("[::1]:80", "/").await.answer(), "app");
}

#[tokio::test]
async fn over_http2_a_host_header_cannot_contradict_the_authority() {
    let routes =
        [route("staff", &["staff.test"], [rule("/", "app")]), route("public", &["www.test"], [rule("/", "app")])];
    let login = on_route("SecurityPolicy", "login", "staff", basic_auth());
    let run = Run::start(&[plain_gateway(), list(routes), login, users(), backend("app").await]).await;
    let send = async |authority: &str, host: &str| {
        let stream = TokioIo::new(TcpStream::connect(run.port(HTTP)).await.unwrap());
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        Connection::Http2(sender).send(http::Request::get(format!("http://{authority}/")).header("host", host)).await
    };

    assert_eq!(send("staff.test", "www.test").await.answer(), "401");
    let reply = send("www.test", "staff.test").await;
    assert_eq!(reply.answer(), "app");
    assert!(!reply.seen.to_string().contains("staff.test"), "{}", reply.seen);
}

#[tokio::test]
async fn path_parameters_can_be_refused_or_redirected_away() {
    let reject = start(basic_auth(), json!({"paths": {"parameters": "Reject"}})).await;
    let redirect = start(basic_auth(), json!({"paths": {"parameters": "Redirect"}})).await;

    for host in HOSTS {
        for (path, plain) in [
            ("/admin;x", "/admin"),
            ("/admin;jsessionid=1/users;a;b?c=;", "/admin/users?c=;"),
            ("/;x/admin", "/admin"),
            ("/;/elsewhere.example", "/elsewhere.example"),
        ] {
            assert_eq!(reject.get(host, path).await.answer(), "400", "{host}{path}");
            let reply = redirect.get(host, path).await;
            assert_eq!((reply.status, reply.header("location").as_str()), (307, plain), "{host}{path}");
        }
        for run in [&reject, &redirect] {
            assert_ne!(run.get(host, "/a/..;/admin").await.answer(), "app", "{host}");
            assert_eq!([run.get(host, "/admin").await.answer(), run.get(host, "/?a;b").await.answer()], ["401", "app"]);
        }
    }
}

#[test]
fn explain_warns_of_path_parameters_until_they_are_refused() {
    let explain = |clients: Value| {
        let site = site("SecurityPolicy", &[("admin", basic_auth())]);
        let objects = [site, on_gateway("ClientPolicy", "clients", clients), users(), local_service("app", 1)];
        let url = format!("http://exact.test:{HTTP}/admin;x/users");
        finish(portico().args(["explain", &url, "-f", "-"]), documents(&objects)).stdout
    };

    assert_contains(&explain(json!({})), "a servlet container reads the path as /admin/users");
    assert_contains(&explain(json!({"paths": {"parameters": "Reject"}})), "RefusedByClientPolicy");
}

#[tokio::test]
async fn a_forwarded_address_counts_in_every_spelling_and_an_unreadable_one_is_refused() {
    let deny = json!({"ipFilter": {"deny": ["192.0.2.0/24", "2001:db8::/48"]}});
    for (trust, later) in [
        (json!({"trustedHops": 1}), ""),
        (json!({"trustedHops": 2}), ", 10.0.0.2:443"),
        (json!({"trustedRanges": ["127.0.0.8", "10.0.0.0/8"]}), ""),
        (json!({"trustedRanges": ["127.0.0.8", "10.0.0.0/8"]}), ", 10.0.0.2:443, [::ffff:10.0.0.3]:1"),
    ] {
        let run = start(deny.clone(), json!({"forwardedFor": trust})).await;
        let denied =
            ["192.0.2.7:50123", "::ffff:192.0.2.7", "[::ffff:192.0.2.7]:1", "[2001:db8::7]:1", "[2001:db8::7]"];
        let unreadable = ["unknown", "192.0.2.7:x", "192.0.2.7 1"];
        let admitted = ["198.51.100.7", "198.51.100.7:50123", "2001:db8:1::7", "[2001:db8:1::7]:1"];
        for host in TWO_HOSTS {
            for (clients, expected) in [(&denied[..], "403"), (&unreadable, "403"), (&admitted, "app")] {
                for (earlier, client) in clients.iter().flat_map(|client| [("", client), ("é:1, ", client)]) {
                    let addresses = format!("{earlier}{client}{later}");
                    let sent = request(host, "/admin").header("x-forwarded-for", addresses.as_bytes());
                    assert_eq!(send_from(8, &run, sent).await.answer(), expected, "{addresses} with {trust}");
                }
            }
            let padded =
                request(host, "/admin").header("x-forwarded-for", format!("{},192.0.2.7:1{later}", "x".repeat(2000)));
            assert_eq!(send_from(8, &run, padded).await.answer(), "403", "{trust}");
            for count in 15..25 {
                let many = format!("{}192.0.2.7{later}", "1.1.1.1,".repeat(count));
                let sent = request(host, "/admin").header("x-forwarded-for", many);
                assert_eq!(send_from(8, &run, sent).await.answer(), "403", "{count} earlier entries with {trust}");
            }
            assert_eq!(send_from(8, &run, request(host, "/admin")).await.answer(), "app", "{trust}");
        }
    }
}
