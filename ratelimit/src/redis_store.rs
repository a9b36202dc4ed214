//! Counters in Redis or Valkey, shared by all replicas. Its clock alone decides when a window ends.

use std::time::Duration;

use portico_routing::Key;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, Script};
use tokio::sync::Mutex;

use crate::{Charge, Usage};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Redis {
    client: Client,
    /// Made at the first call, and again after any error: a server that has become a replica must be left too.
    connection: Mutex<Option<MultiplexedConnection>>,
    script: Script,
}

impl Redis {
    /// The error never quotes the URL, which may hold a password.
    pub fn new(url: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "expected redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or the same with rediss://";
        let client = Client::open(url.trim()).map_err(|_| EXPECTED)?;
        Ok(Self { client, connection: Mutex::default(), script: Script::new(include_str!("spend.lua")) })
    }

    async fn connection(&self) -> RedisResult<MultiplexedConnection> {
        // Calls must not pile up behind attempts that take long to fail.
        let held = tokio::time::timeout(TIMEOUT, self.connection.lock()).await;
        let mut held = held.map_err(|_| std::io::Error::from(std::io::ErrorKind::TimedOut))?;
        if let Some(connection) = &*held {
            return Ok(connection.clone());
        }
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
        Ok(held.insert(self.client.get_multiplexed_async_connection_with_config(&config).await?).clone())
    }

    /// As [`Memory::spend`](crate::Memory::spend).
    pub async fn spend(&self, gateway: &Key, charges: &[Charge]) -> RedisResult<Vec<Usage>> {
        let mut call = self.script.prepare_invoke();
        for charge in charges {
            call.key(format!("portico:{gateway}:{:032x}", u128::from_be_bytes(charge.counter)));
            call.arg(charge.limit).arg(charge.window.as_secs() * 1000);
        }
        let rows: RedisResult<Vec<(u32, i64)>> = call.invoke_async(&mut self.connection().await?).await;
        if rows.is_err() {
            *self.connection.lock().await = None;
        }
        // The time left is negative for a counter that does not exist.
        let usage = |(charge, (spent, left)): (&Charge, (u32, i64))| Usage {
            spent,
            until_reset: left.try_into().map_or(charge.window, Duration::from_millis),
        };
        Ok(charges.iter().zip(rows?).map(usage).collect())
    }
}
