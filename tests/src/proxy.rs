//! Sits between a pool and its server, and breaks connections.

use std::sync::{
    Arc, Mutex,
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

#[derive(Default)]
struct State {
    cut: watch::Sender<()>,
    down: AtomicBool,
    /// Connections that were opened before this last changed are silent.
    silences: AtomicU64,
    silence_at: Mutex<Option<&'static str>>,
    silent_connections: AtomicU64,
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
        let state = Arc::new(State::default());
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

    /// The open connections stay open, and pass nothing on. New ones work.
    pub fn silence_connections(&self) {
        self.state.silences.fetch_add(1, SeqCst);
    }

    /// The next message that holds this text reaches the server, and then its connection is silent.
    pub fn silence_after(&self, text: &'static str) {
        *self.state.silence_at.lock().unwrap() = Some(text);
    }

    /// How many silent connections a client is waiting on, and has not closed.
    pub fn silent_connections(&self) -> u64 {
        self.state.silent_connections.load(SeqCst)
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
    let silences = state.silences.load(SeqCst);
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
                if state.silences.load(SeqCst) != silences {
                    return stay_silent(client, &state).await;
                }
                let is_commit = sent.ends_with(b"COMMIT") || sent.ends_with(b"COMMIT\0");
                doomed |= is_commit && state.lose_commit_answer.swap(false, SeqCst);
                server.write_all(sent).await?;
                let holds = |text: &mut &str| String::from_utf8_lossy(sent).contains(*text);
                if state.silence_at.lock().unwrap().take_if(holds).is_some() {
                    return stay_silent(client, &state).await;
                }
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

async fn stay_silent(mut client: TcpStream, state: &State) -> std::io::Result<()> {
    state.silent_connections.fetch_add(1, SeqCst);
    let (mut cut, mut nowhere) = (state.cut.subscribe(), tokio::io::sink());
    let closed = tokio::select! {
        closed = tokio::io::copy(&mut client, &mut nowhere) => closed,
        _ = cut.changed() => Ok(0),
    };
    state.silent_connections.fetch_sub(1, SeqCst);
    closed.map(drop)
}
