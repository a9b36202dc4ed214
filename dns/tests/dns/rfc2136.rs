//! RFC 2136 against BIND, checked from outside with `dig`.

use portico_dns::{ClaimState::*, Intent::Release, providers::rfc2136, *};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{bind::*, memory::*};

async fn start() -> (Bind, Installation) {
    let bind = Bind::start("example.com").await;
    let portico = Installation::new(bind.provider().await, options("one"));
    (bind, portico)
}

#[tokio::test]
async fn a_name_goes_from_addresses_to_a_cname_and_back_in_one_update_each() {
    let (bind, mut portico) = start().await;
    let addresses =
        [claim("a/g", 1, "www.example.com A 192.0.2.1 192.0.2.2"), claim("a/g", 2, "www.example.com AAAA ::1")];
    for _ in 0..2 {
        let report = portico.pass_after(1.0, &addresses).await;
        assert_eq!((report.outcomes, report.calls.writes), (vec![Published, Published], 1));
        assert_eq!(bind.lookup("www.example.com A").await, ["192.0.2.1", "192.0.2.2"]);
        assert_eq!(bind.lookup("www.example.com AAAA").await, ["::1"]);

        let alias = [claim("a/g", 1, "www.example.com CNAME lb.example.net"), with(Release, &addresses[1])];
        let report = portico.pass_after(1.0, &alias).await;
        assert_eq!((report.outcomes, report.calls.writes), (vec![Published, Absent], 1));
        assert_eq!(bind.lookup("www.example.com A").await, ["lb.example.net."]);
    }
}

#[tokio::test]
async fn markers_hide_no_wildcard_and_fit_the_apex_and_the_longest_name() {
    let (bind, mut portico) = start().await;
    bind.update("update add example.com 300 TXT \"v=spf1 -all\"\nupdate add example.com 300 MX 10 mail.example.net")
        .await;
    let longest = format!("{0}.{0}.{0}.{1}.example.com", "a".repeat(63), "b".repeat(49));
    let names = ["example.com", "*.example.com", "www.example.com", &longest];
    let mut claims = names.map(|name| claim("a/g", 1, &format!("{name} A 192.0.2.1")));
    claims[2].targets = vec!["192.0.2.2".into()];
    assert_eq!(portico.pass(&claims).await, [Published, Published, Published, Published]);
    assert_eq!(portico.pass_after(61.0, &claims).await.calls.writes, 0);
    assert_eq!(bind.lookup(&format!("{longest} A")).await, ["192.0.2.1"]);

    // With its marker alone left, a name falls back to the wildcard.
    bind.update("update delete www.example.com A").await;
    assert_eq!(bind.lookup("www.example.com A").await, ["192.0.2.1"]);

    assert_eq!(portico.pass(&claims.map(|it| with(Release, &it))).await, [Absent, Absent, Absent, Absent]);
    let left: Vec<_> =
        bind.provider().await.list().await.unwrap().iter().map(|it| it.record_type.to_string()).collect();
    assert_eq!(left, ["TXT", "NS", "MX", "SOA"]);
    assert_eq!(bind.lookup("example.com TXT").await, ["\"v=spf1 -all\""]);
}

#[tokio::test]
async fn a_zone_of_many_messages_is_read_whole_and_a_refused_name_fails_alone() {
    let (bind, mut portico) = start().await;
    let mut claims: Vec<_> =
        (0..600).map(|index| claim("a/g", 1, &format!("n{index}.example.com A 192.0.2.1"))).collect();
    claims.push(claim("a/g", 1, "forbidden.example.com A 192.0.2.1"));
    let outcomes = portico.pass(&claims).await;
    assert!(outcomes[..600].iter().all(|outcome| *outcome == Published));
    assert!(matches!(&outcomes[600], Failed(error) if error.message.contains("update policy")), "{:?}", outcomes[600]);
    assert_eq!(bind.provider().await.list().await.unwrap().len(), 1202);
}

#[tokio::test]
async fn a_cname_that_the_server_would_drop_is_never_reported_as_written() {
    let bind = Bind::start("example.com").await;
    let provider = bind.provider().await;
    bind.update("update add www.example.com 30 A 192.0.2.1\nupdate add www.example.com 30 HINFO a b").await;
    let cname = Change::Create(set("www.example.com CNAME lb.example.net"));
    assert_eq!(provider.apply(std::slice::from_ref(&cname)).await.unwrap_err().kind, ErrorKind::Conflict);
    let error = provider.apply(&[Change::Delete(set("www.example.com A 192.0.2.1")), cname]).await.unwrap_err();
    assert!(error.message.contains("did not store"), "{error}");
}

#[tokio::test]
async fn each_wrong_setting_is_named() {
    let bind = Bind::start("example.com").await;
    let failure = async |key_name: &str, algorithm: &str, secret: &str, domain: &str| {
        let settings = rfc2136::Settings { key_name: key_name.into(), algorithm: algorithm.into(), ..bind.settings() };
        let connection = Connection { domain: name(domain), ..bind.connection(secret) };
        match rfc2136::connect(&settings, &connection).await {
            Ok(provider) => provider.list().await.unwrap_err(),
            Err(error) => error,
        }
    };
    for (error, kind, cause) in [
        (failure(KEY_NAME, "hmac-sha256", "d3Jvbmc=", "example.com").await, ErrorKind::Credentials, "BADSIG"),
        (failure("other", "hmac-sha256", SECRET, "example.com").await, ErrorKind::Credentials, "BADKEY"),
        (failure(KEY_NAME, "hmac-sha256", "not base64!", "example.com").await, ErrorKind::Credentials, "Base64"),
        (failure(POWERLESS_KEY_NAME, "hmac-sha512", SECRET, "example.com").await, ErrorKind::Credentials, "transfer"),
        (failure(KEY_NAME, "hmac-md5", SECRET, "example.com").await, ErrorKind::Settings, "algorithm"),
        (failure(KEY_NAME, "hmac-sha256", SECRET, "example.org").await, ErrorKind::Settings, "no zone example.org"),
    ] {
        assert!(error.kind == kind && error.message.contains(cause) && !error.message.contains(SECRET), "{error:?}");
    }
    let error = failure(KEY_NAME, "hmac-md5", SECRET, "example.com").await;
    assert_eq!(error.field.as_deref(), Some("algorithm"));
    assert_eq!(error.message, "algorithm: hmac-md5 is not hmac-sha256, -sha384 or -sha512");
}

#[tokio::test]
async fn a_reply_that_was_changed_on_the_way_is_not_believed() {
    let bind = Bind::start("example.com").await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = rfc2136::Settings { server: relay.local_addr().unwrap().to_string(), ..bind.settings() };
    let provider = rfc2136::connect(&settings, &bind.connection(SECRET)).await.unwrap();
    let turn_into_success = async {
        let (mut client, mut server) =
            (relay.accept().await.unwrap().0, TcpStream::connect(bind.address).await.unwrap());
        for is_reply in [false, true] {
            let (from, to) = if is_reply { (&mut server, &mut client) } else { (&mut client, &mut server) };
            let mut message = vec![0; from.read_u16().await.unwrap().into()];
            from.read_exact(&mut message).await.unwrap();
            message[3] &= 0xf0;
            to.write_u16(message.len() as u16).await.unwrap();
            to.write_all(&message).await.unwrap();
        }
    };
    let refused = [Change::Create(set("forbidden.example.com A 192.0.2.1"))];
    let (result, ()) = tokio::join!(provider.apply(&refused), turn_into_success);
    assert!(result.unwrap_err().message.contains("no valid signature"));
}
