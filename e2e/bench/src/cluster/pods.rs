//! Finds the processes to measure from their Pods, which run on this node.

use std::str::FromStr;
use std::time::Duration;

use anyhow::Context;
use serde_json::Value;

use super::api::{Api, PODS};
use crate::objects::text;
use crate::process::Process;
use crate::timing::wait_for;
use crate::traffic::Request;

/// Names one Pod, as `NAMESPACE:LABEL_SELECTOR`. Its first container is the one that is measured.
#[derive(Clone)]
pub struct Selector {
    namespace: String,
    labels: String,
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, labels) = text.split_once(':').ok_or("expected NAMESPACE:LABEL_SELECTOR")?;
        Ok(Self { namespace: namespace.into(), labels: labels.into() })
    }
}

pub struct Pod {
    object: Value,
    pub process: Process,
}

impl Selector {
    /// Waits until just one matching Pod is running and not on its way out.
    pub async fn find(&self, api: &Api) -> anyhow::Result<Pod> {
        let what = format!("exactly one running Pod with {} in {}", self.labels, self.namespace);
        wait_for(&what, Duration::from_millis(100), async || {
            Ok(self.only(api).await?.and_then(|object| {
                let name = &object["spec"]["containers"][0]["name"];
                let statuses = object["status"]["containerStatuses"].as_array()?;
                let id = statuses.iter().find(|status| status["name"] == *name)?["containerID"].as_str()?;
                Some(Pod { process: Process::of_container(id)?, object })
            }))
        })
        .await
    }

    /// Has the Pod replaced, and returns once the old process has ended.
    pub async fn restart(&self, api: &Api) -> anyhow::Result<()> {
        let old = self.find(api).await?;
        old.delete(api).await?;
        old.wait_ended().await
    }

    async fn only(&self, api: &Api) -> anyhow::Result<Option<Value>> {
        let mut pods = api.list(PODS, &self.namespace, &self.labels).await?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Ok(pods.pop().filter(|_| pods.is_empty()))
    }

    /// Finds a new Pod's process as soon as it runs; the Pod's status tells of it up to a second later.
    pub async fn catch_start(&self, api: &Api, program: &str) -> anyhow::Result<Process> {
        let uid = wait_for("a new Pod", Duration::from_millis(20), async || {
            Ok(self.only(api).await?.map(|pod| text(&pod["metadata"]["uid"]).to_owned()))
        })
        .await?;
        wait_for("its process", Duration::from_millis(25), async || Ok(Process::in_pod(&uid, program))).await
    }
}

impl Pod {
    pub async fn delete(&self, api: &Api) -> anyhow::Result<()> {
        api.delete(PODS, &self.object).await
    }

    pub async fn wait_ended(&self) -> anyhow::Result<()> {
        wait_for("a Pod to end", Duration::from_millis(50), async || Ok(self.process.cpu().err().map(drop))).await
    }

    /// The request of its readiness probe, and the port that it goes to.
    pub fn readiness_probe(&self) -> anyhow::Result<(Request, u16)> {
        let probe = &self.object["spec"]["containers"][0]["readinessProbe"]["httpGet"];
        let port = probe["port"].as_u64().context("the Pod has no HTTP readiness probe with a port number")?;
        Ok((Request::get("localhost", text(&probe["path"])), port.try_into()?))
    }
}
