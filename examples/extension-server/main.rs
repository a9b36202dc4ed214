//! An extension server with one kind of filter. Run it with `cargo run --example extension-server ADDRESS`.

mod greeting;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:5005".to_owned());
    let listener = tokio::net::TcpListener::bind(&address).await?;
    println!("Listening on {address}");
    axum::serve(listener, greeting::service()).await
}
