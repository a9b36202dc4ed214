//! moto, as a second reading of Route53's API besides our own fake's.

use std::process::Stdio;

use portico_clouds::MotoRelay;
use portico_dns::{Connection, HttpSettings, Name, providers::route53};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::subject::{DOMAIN, Subject, Witness, name};
use crate::bind::tool;

pub struct Moto {
    url: String,
    relay: MotoRelay,
    _process: Child,
}

impl Moto {
    pub async fn start() -> Self {
        let mut command = Command::new(tool("moto_server"));
        command.args(["--host", "127.0.0.1", "--port", "0"]).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let url = loop {
            let line = log.next_line().await.unwrap().expect("moto ended before it listened");
            if let Some((_, url)) = line.split_once("Running on ") {
                break url.trim().to_owned();
            }
        };
        // It logs every request, and would block on a full pipe.
        tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
        Self { relay: MotoRelay::start(&url).await.unwrap(), url, _process: process }
    }

    pub async fn new_zone(&self) -> Subject {
        let zones = format!("{}/2013-04-01/hostedzone", self.url);
        let body = format!(
            "<CreateHostedZoneRequest xmlns=\"https://route53.amazonaws.com/doc/2013-04-01/\"><Name>{DOMAIN}</Name>\
             <CallerReference>{}</CallerReference></CreateHostedZoneRequest>",
            fastrand::u64(..)
        );
        let reply = send(client().post(&zones).header("content-type", "text/xml").body(body)).await;
        let id = texts(roxmltree::Document::parse(&reply).unwrap().root(), "Id").remove(0);
        let zone_url = format!("{zones}/{}", id.trim_start_matches("/hostedzone/"));
        let settings = route53::Settings {
            hosted_zone_id: Some(id),
            endpoint: Some(self.relay.url.clone()),
            ..Default::default()
        };
        let credentials = [("aws_access_key_id", "test"), ("aws_secret_access_key", "test")].into_iter().collect();
        let connection = Connection { domain: name("@"), private: false, credentials, http: HttpSettings::default() };
        Subject {
            provider: route53::connect(&settings, &connection).await.unwrap(),
            witness: Witness::Moto { zone_url },
        }
    }
}

pub async fn stored(zone_url: &str, name: &Name, record_type: &str) -> Vec<String> {
    let query = [("name", name.fqdn()), ("type", record_type.into())];
    let reply = send(client().get(format!("{zone_url}/rrset")).query(&query)).await;
    let document = roxmltree::Document::parse(&reply).unwrap();
    let sets = document.descendants().filter(|node| node.has_tag_name("ResourceRecordSet"));
    let sets = sets.filter(|set| texts(*set, "Name") == [name.fqdn()] && texts(*set, "Type") == [record_type]);
    sets.flat_map(|set| texts(set, "Value")).collect()
}

fn texts(node: roxmltree::Node, tag: &str) -> Vec<String> {
    node.descendants().filter(|node| node.has_tag_name(tag)).filter_map(|node| node.text()).map(Into::into).collect()
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// moto checks no signature, but picks the service by the signature's scope.
async fn send(request: reqwest::RequestBuilder) -> String {
    let scope = "AWS4-HMAC-SHA256 Credential=test/20240101/us-east-1/route53/aws4_request, Signature=0";
    request.header("authorization", scope).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}
