//! A relay in front of moto, for the one place where moto departs from Route53.
//!
//! Route53 lets a batch delete a record set and create it again, which is how the provider makes a write conditional.
//! moto refuses to create a set that it once held. The relay turns such a creation into an upsert.

use std::net::SocketAddr;

use http_body_util::{BodyExt, Full};
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    client, server,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use roxmltree::{Document, Node};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

pub struct MotoRelay {
    /// The endpoint to give the provider.
    pub url: String,
    _server: JoinSet<()>,
}

impl MotoRelay {
    /// Listens on the same IP address as moto.
    pub async fn start(moto_url: &str) -> anyhow::Result<Self> {
        let moto: SocketAddr = moto_url.trim_start_matches("http://").parse()?;
        let listener = TcpListener::bind((moto.ip(), 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let service = service_fn(move |request| forward(request, moto));
                connections.spawn(server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { url, _server: server })
    }
}

async fn forward(request: Request<Incoming>, moto: SocketAddr) -> anyhow::Result<Response<Incoming>> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().to_vec())?;
    let (mut sender, connection) =
        client::conn::http1::handshake(TokioIo::new(TcpStream::connect(moto).await?)).await?;
    tokio::spawn(connection);
    // The two actions are equally long, so Content-Length stays right. moto checks no signature.
    let body = Full::new(Bytes::from(upsert_recreated_sets(&body)));
    Ok(sender.send_request(Request::from_parts(head, body)).await?)
}

fn upsert_recreated_sets(body: &str) -> String {
    let mut rewritten = body.to_owned();
    let Ok(document) = Document::parse(body) else { return rewritten };
    let mut deleted = Vec::new();
    for change in document.descendants().filter(|node| node.has_tag_name("Change")) {
        let Some(action) = element(change, "Action") else { continue };
        let set = ["Name", "Type"].map(|tag| element(change, tag).and_then(|node| node.text()));
        match action.text() {
            Some("DELETE") => deleted.push(set),
            Some("CREATE") if deleted.contains(&set) => {
                rewritten.replace_range(action.range(), "<Action>UPSERT</Action>");
            }
            _ => {}
        }
    }
    rewritten
}

fn element<'a, 'input>(parent: Node<'a, 'input>, tag: &str) -> Option<Node<'a, 'input>> {
    parent.descendants().find(|node| node.has_tag_name(tag))
}
