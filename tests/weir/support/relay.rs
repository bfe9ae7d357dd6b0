//! A TCP relay in front of a server, whose connections a test can make go silent.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct Connection {
    sent: String,
    silent: bool,
}

type Shared = Arc<Mutex<Connection>>;

pub struct Relay {
    pub port: u16,
    connections: Arc<Mutex<Vec<Shared>>>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, connections) =
            (listener.local_addr().unwrap().port(), Arc::<Mutex<Vec<Shared>>>::default());
        let known = connections.clone();
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let connection = Shared::default();
                known.lock().push(connection.clone());
                relays.spawn(async move {
                    let Ok(mut server) = TcpStream::connect(("127.0.0.1", server_port)).await else { return };
                    let ((from_client, to_client), (from_server, to_server)) =
                        (client.split(), server.split());
                    tokio::select! {
                        () = pass(from_client, to_server, &connection, true) => {}
                        () = pass(from_server, to_client, &connection, false) => {}
                    }
                });
            }
        });
        Self { port, connections, _task: AbortOnDropHandle::new(task) }
    }

    /// From now on, drops all bytes of the connections whose client has sent `text`. Gives their number.
    pub fn silence(&self, text: &str) -> usize {
        let connections = self.connections.lock();
        let matching = connections.iter().filter(|connection| connection.lock().sent.contains(text));
        matching.map(|connection| connection.lock().silent = true).count()
    }
}

async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    connection: &Shared,
    note: bool,
) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        let silent = {
            let mut connection = connection.lock();
            if note && connection.sent.len() < 4096 {
                connection.sent += &String::from_utf8_lossy(&buffer[..length]);
            }
            connection.silent
        };
        if !silent && to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
