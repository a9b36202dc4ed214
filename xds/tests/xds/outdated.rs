//! A replica that may be behind must not take a proxy back.

use portico_xds::ResourceType::Cluster;
use tonic::Code;

use crate::proxy::*;
use crate::support::gateway_key;

async fn refusal(proxy: &mut Script) -> Code {
    soon(proxy.responses.message()).await.unwrap_err().code()
}

#[tokio::test]
async fn an_outdated_replica_serves_only_proxies_that_have_nothing_and_then_sends_them_on() {
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    hub.publish(gateway_key(), Some(blue_and_green().snapshot()));
    hub.set_outdated(true);

    let mut empty = Script::start(&socket).await;
    assert_eq!(refusal(&mut empty).await, Code::Unavailable);
    let mut configured = Script::connect(&socket, empty.held.clone()).await;
    configured.ask(Cluster, &[]);
    assert_eq!(refusal(&mut configured).await, Code::Unavailable);

    hub.set_outdated(false);
    let mut welcome = Script::connect(&socket, empty.held).await;
    welcome.ask(Cluster, &[]);
    welcome.expect(Cluster, &[]).await;
}

#[tokio::test]
async fn a_replica_that_cannot_confirm_that_it_is_current_refuses_a_returning_proxy() {
    let dir = tempfile::tempdir().unwrap();
    let (hub, socket) = serve(dir.path());
    hub.publish(gateway_key(), Some(blue_and_green().snapshot()));
    hub.confirm_with(|| Box::pin(async { false }));

    let mut returning = Script::connect(&socket, Script::start(&socket).await.held).await;
    returning.ask(Cluster, &[]);
    assert_eq!(refusal(&mut returning).await, Code::Unavailable);
}
