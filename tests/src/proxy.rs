//! Sits between a pool and its server, and breaks connections.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

#[derive(Clone)]
pub struct Proxy {
    /// The database's URL, through the proxy.
    pub url: String,
    state: Arc<State>,
}

struct State {
    cut: watch::Sender<()>,
    down: AtomicBool,
    lose_commit_answer: AtomicBool,
    lost_commit_answers: AtomicU64,
}

impl Proxy {
    pub async fn start(database_url: &str) -> Self {
        let mut url = reqwest::Url::parse(database_url).unwrap();
        let default_port = if url.scheme() == "mysql" { 3306 } else { 5432 };
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(default_port));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        // The proxy must be able to read COMMIT.
        let no_tls = if url.scheme() == "mysql" { "ssl-mode=disabled" } else { "sslmode=disable" };
        url.set_query(Some(no_tls));
        let (cut, down) = (watch::Sender::new(()), false.into());
        let state = Arc::new(State {
            cut,
            down,
            lose_commit_answer: false.into(),
            lost_commit_answers: 0.into(),
        });
        let shared = Arc::clone(&state);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), Arc::clone(&shared)));
            }
        });
        Self { url: url.into(), state }
    }

    pub fn cut_connections(&self) {
        self.state.cut.send_replace(());
    }

    pub fn set_down(&self, down: bool) {
        self.state.down.store(down, SeqCst);
        self.cut_connections();
    }

    /// The next COMMIT reaches the server, and its connection breaks before the answer.
    pub fn lose_next_commit_answer(&self) {
        self.state.lose_commit_answer.store(true, SeqCst);
    }

    pub fn lost_commit_answers(&self) -> u64 {
        self.state.lost_commit_answers.load(SeqCst)
    }
}

async fn relay(mut client: TcpStream, server: String, state: Arc<State>) -> std::io::Result<()> {
    let mut cut = state.cut.subscribe();
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down, mut doomed) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    while !state.down.load(SeqCst) {
        tokio::select! {
            _ = cut.changed() => break,
            read = client.read(&mut up) => {
                let sent = &up[..read?];
                if sent.is_empty() {
                    break;
                }
                let is_commit = sent.ends_with(b"COMMIT") || sent.ends_with(b"COMMIT\0");
                doomed |= is_commit && state.lose_commit_answer.swap(false, SeqCst);
                server.write_all(sent).await?;
            }
            read = server.read(&mut down) => match read? {
                0 => break,
                _ if doomed => {
                    state.lost_commit_answers.fetch_add(1, SeqCst);
                    break;
                }
                length => client.write_all(&down[..length]).await?,
            },
        }
    }
    Ok(())
}
