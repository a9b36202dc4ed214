//! One Envoy process.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::anyhow;
use portico_routing::Key;
use portico_xds::bootstrap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

/// Envoy's default is a worker for every core, for every Gateway.
const MAX_WORKERS: usize = 4;
const ACCESS_LOG_FLUSH_MILLISECONDS: &str = "100";

pub struct Envoy {
    child: Child,
    admin_socket: PathBuf,
}

impl Envoy {
    /// Call it on the main thread: Linux ends the child when the thread that started it ends.
    pub fn start(program: &Path, gateway: &Key, xds_socket: &Path, admin_socket: PathBuf) -> anyhow::Result<Self> {
        let config = bootstrap::for_local(&gateway.to_string(), "local", xds_socket, &admin_socket);
        let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS));
        let mut command = Command::new(program);
        command.args(["--config-yaml", &config.to_string(), "--concurrency", &workers.to_string()]);
        // Hot restart would allow only one Envoy on the machine.
        command.args(["--disable-hot-restart", "--log-level", "error", "--drain-strategy", "immediate"]);
        command.args(["--file-flush-interval-msec", ACCESS_LOG_FLUSH_MILLISECONDS]);
        // In a group of its own, it does not get the terminal's Ctrl-C and seem to have failed.
        command.stdin(Stdio::null()).process_group(0).kill_on_drop(true);
        #[cfg(target_os = "linux")]
        end_with_this_process(&mut command);
        match command.spawn() {
            Ok(child) => Ok(Self { child, admin_socket }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(anyhow!(
                "cannot find Envoy as `{}`: put it on PATH or name it with --envoy (`make tools` fetches .tools/bin/envoy)",
                program.display()
            )),
            Err(error) => Err(anyhow!("cannot start Envoy as `{}`: {error}", program.display())),
        }
    }

    /// Whether all the listeners that it has taken accept connections.
    pub async fn is_listening(&self) -> bool {
        let expected = ["listener_manager.total_listeners_warming: 0", "listener_manager.workers_started: 1"];
        let stats = self.admin("/stats?filter=^listener_manager").await.unwrap_or_default();
        expected.iter().all(|gauge| stats.lines().any(|line| line == *gauge))
    }

    async fn admin(&self, path: &str) -> io::Result<String> {
        let mut stream = UnixStream::connect(&self.admin_socket).await?;
        stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: admin\r\nconnection: close\r\n\r\n").as_bytes()).await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        Ok(response)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Returns once its ports are free.
    pub async fn stop(mut self) {
        // It fails only if the process is gone already.
        let _ = self.child.kill().await;
    }
}

/// Even if this process is killed and can stop nothing.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn end_with_this_process(command: &mut Command) {
    let parent = std::process::id();
    let arrange = move || {
        // SAFETY: this call takes two integers and touches no memory.
        if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) } != 0 {
            return Err(io::Error::last_os_error());
        }
        // The parent may have died before the call.
        if std::os::unix::process::parent_id() == parent { Ok(()) } else { Err(ErrorKind::Interrupted.into()) }
    };
    // SAFETY: between fork and exec the closure makes only system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arrange) };
}
