//! A backend and a client for HTTP/1.1. They block and do next to nothing, so that what is timed is the proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Answers every request with 200 and its own port, until the program ends. Returns that port.
pub fn start_backend(ip: IpAddr, port: u16) -> io::Result<u16> {
    let listener = TcpListener::bind((ip, port))?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || answer(&stream, port));
        }
    });
    Ok(port)
}

fn answer(mut stream: &TcpStream, port: u16) -> io::Result<()> {
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n{port:05}");
    let (mut request, mut length) = ([0; 4096], 0);
    stream.set_nodelay(true)?;
    while let read @ 1.. = stream.read(&mut request[length..])? {
        length += read;
        if request[..length].ends_with(b"\r\n\r\n") {
            length = 0;
            stream.write_all(response.as_bytes())?;
        }
    }
    Ok(())
}

pub fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub status: u16,
    /// The port of the backend that it came from.
    pub backend: Option<u16>,
}

#[derive(Clone)]
pub struct Request(String);

impl Request {
    pub fn get(host: &str, path: &str) -> Self {
        Self(format!("GET {path} HTTP/1.1\r\nhost: {host}\r\n\r\n"))
    }
}

/// One connection, opened again whenever it has ended.
pub struct Client {
    address: SocketAddr,
    connection: Option<BufReader<TcpStream>>,
    line: String,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, connection: None, line: String::new() }
    }

    pub fn fetch(&mut self, request: &Request) -> io::Result<Answer> {
        self.send(request)?;
        self.receive()
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        connection.get_mut().write_all(request.0.as_bytes())?;
        self.connection = Some(connection);
        Ok(())
    }

    pub fn receive(&mut self) -> io::Result<Answer> {
        let mut connection = self.connection.take().ok_or(io::ErrorKind::NotConnected)?;
        let status = self.read_line(&mut connection)?.get(9..12).and_then(|code| code.parse().ok());
        let (mut length, mut stays_open) = (0, true);
        while let Some((name, value)) = self.read_line(&mut connection)?.split_once(':') {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.trim().parse().map_err(io::Error::other)?;
            } else if name.eq_ignore_ascii_case("connection") {
                stays_open = value.trim() != "close";
            }
        }
        self.line.clear();
        connection.by_ref().take(length).read_to_string(&mut self.line)?;
        self.connection = stays_open.then_some(connection);
        Ok(Answer { status: status.ok_or(io::ErrorKind::InvalidData)?, backend: self.line.parse().ok() })
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let stream = TcpStream::connect_timeout(&self.address, Duration::from_secs(1))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(BufReader::new(stream))
    }

    fn read_line(&mut self, connection: &mut impl BufRead) -> io::Result<&str> {
        self.line.clear();
        match connection.read_line(&mut self.line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(&self.line),
        }
    }
}

/// Waits until `request` gets a 200, whatever comes before.
pub async fn wait_served(address: SocketAddr, request: &Request) -> anyhow::Result<()> {
    let mut client = Client::new(address);
    crate::timing::wait_for(&format!("a 200 from {address}"), Duration::from_millis(5), async || {
        Ok(tokio::task::block_in_place(|| client.fetch(request)).ok().filter(|it| it.status == 200).map(drop))
    })
    .await
}
