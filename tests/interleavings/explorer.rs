//! Runs a case in one order after another, and checks what each leaves.

use std::{cell::RefCell, fmt};

use futures_util::future::{join_all, try_join_all};
use onetime::{Error, ErrorKind, Keyring, Onetime};
use onetime_tests::TestDb;
use sea_orm::{ConnectOptions, ConnectionTrait, Database, DatabaseConnection};

use crate::{
    gate::Gate,
    search::{Detour, Search},
    step::{Fate, Move},
    wire::{self, Edit},
};

/// A caller that takes more steps than this is going round in circles.
const MOST_MOVES: usize = 400;
const SAMPLES_FOR_AN_ESTIMATE: u64 = 30;
const REPEATS_AFTER_DIVERGING: u32 = 5;

pub type Answer = Result<String, ErrorKind>;

/// Two or three callers who contend for something.
pub trait Case: Sized {
    /// Statements that touch none of these tables pass the gate at once.
    const CONTESTED: &[&str];

    /// The tables are empty before this.
    async fn prepare(stage: &Stage<'_>) -> Result<Self, Error>;

    /// It is called again after a retryable error, once the others have ended and all leases have run out.
    async fn call(&self, caller: usize, once: &Onetime) -> Result<String, Error>;

    /// Says which guarantee is broken, given each caller's last answer.
    async fn check(&self, stage: &Stage<'_>, answers: &[Answer]) -> Result<(), String>;
}

pub struct Stage<'a> {
    pub t: &'a TestDb,
    pub gate: &'a Gate,
    /// Each caller has a new handle and a pool of its own, as a process would.
    pub handles: Vec<Onetime>,
}

pub struct Explorer<'a> {
    t: &'a TestDb,
    gate: Gate,
    pools: Vec<DatabaseConnection>,
}

pub enum Coverage {
    All { orders: u64 },
    Sample { runs: u64, estimated_orders: f64 },
}

pub struct Violation {
    pub broken: String,
    answers: Vec<Answer>,
    moves: Vec<Move>,
}

impl<'a> Explorer<'a> {
    pub async fn new<C: Case>(t: &'a TestDb, callers: usize, edit: Edit) -> Self {
        let (gate, mut pools) = (Gate::default(), Vec::new());
        for caller in 0..callers {
            let mut options =
                ConnectOptions::new(wire::start(&t.url, &gate, caller, C::CONTESTED, edit).await);
            // A ping would replace a connection that was cut, and so hide the cut.
            options.max_connections(6).test_before_acquire(false).sqlx_logging(false);
            pools.push(Database::connect(options).await.unwrap());
        }
        Self { t, gate, pools }
    }

    /// Tries every order if they seem to fit in `most_runs`, and otherwise `samples` at random.
    /// With `may_cut`, an order may also have one connection break.
    pub async fn explore<C: Case>(
        &self,
        may_cut: bool,
        most_runs: u64,
        samples: u64,
    ) -> Result<Coverage, Violation> {
        let (mut sample, mut runs, mut orders, mut paths) = (Search::at_random(1), 0, 0.0, 0.0);
        while runs < samples {
            let is_whole = self.run::<C>(&mut sample, may_cut).await?.is_none();
            runs += 1;
            paths += sample.rarity();
            orders += if is_whole { sample.rarity() } else { 0.0 };
            sample.advance();
            if runs == SAMPLES_FOR_AN_ESTIMATE
                && paths / runs as f64 <= most_runs as f64
                && let Some(orders) = self.exhaust::<C>(may_cut, 2 * most_runs).await?
            {
                return Ok(Coverage::All { orders });
            }
        }
        Ok(Coverage::Sample { runs, estimated_orders: orders / runs as f64 })
    }

    /// The number of orders, if all were tried.
    async fn exhaust<C: Case>(
        &self,
        may_cut: bool,
        most_runs: u64,
    ) -> Result<Option<u64>, Violation> {
        let (mut search, mut orders, mut repeats) = (Search::default(), 0, 0);
        for _ in 0..most_runs {
            match self.run::<C>(&mut search, may_cut).await? {
                Some(Detour::Diverged) if repeats == REPEATS_AFTER_DIVERGING => break,
                Some(Detour::Diverged) => {
                    repeats += 1;
                    search.repeat();
                    continue;
                }
                Some(Detour::Covered) => {}
                None => orders += 1,
            }
            repeats = 0;
            if !search.advance() {
                return Ok(Some(orders));
            }
        }
        Ok(None)
    }

    /// After a detour the callers run freely, and are checked all the same.
    async fn run<C: Case>(
        &self,
        search: &mut Search,
        may_cut: bool,
    ) -> Result<Option<Detour>, Violation> {
        let stage = self.clear_stage().await;
        let case = C::prepare(&stage).await.unwrap();
        let unfinished = RefCell::new(Vec::from_iter(0..self.pools.len()));
        self.gate.standstill(&self.t.db, Vec::new).await;
        self.gate.close();
        let callers = stage.handles.iter().enumerate().map(async |(caller, once)| {
            let answer = Box::pin(case.call(caller, once)).await;
            unfinished.borrow_mut().retain(|&other| other != caller);
            answer
        });
        let (first_answers, (moves, detour)) =
            tokio::join!(join_all(callers), self.conduct(search, may_cut, &unfinished));

        self.gate.standstill(&self.t.db, Vec::new).await;
        let mut answers = Vec::new();
        for (caller, mut answer) in first_answers.into_iter().enumerate() {
            if answer.as_ref().is_err_and(Error::is_retryable) {
                end_leases(self.t).await;
                answer = Box::pin(case.call(caller, &stage.handles[caller])).await;
            }
            answers.push(answer.map_err(|error| error.kind()));
        }
        let verdict = match moves.len() {
            MOST_MOVES => Err("the callers never end".into()),
            _ => case.check(&stage, &answers).await,
        };
        verdict.map(|()| detour).map_err(|broken| Violation { broken, answers, moves })
    }

    async fn conduct(
        &self,
        search: &mut Search,
        may_cut: bool,
        unfinished: &RefCell<Vec<usize>>,
    ) -> (Vec<Move>, Option<Detour>) {
        let mut made: Vec<Move> = Vec::new();
        let detour = loop {
            let standstill = self.gate.standstill(&self.t.db, || unfinished.borrow().clone()).await;
            if standstill.held.is_empty() || made.len() == MOST_MOVES {
                break (!search.is_at_end()).then_some(Detour::Diverged);
            }
            let may_cut = may_cut && made.iter().all(|earlier| earlier.fate == Fate::Pass);
            let moves = standstill.held.iter().flat_map(|step| step.moves(may_cut)).collect();
            match search.choose(moves, standstill.is_anyone_blocked) {
                Ok(chosen) => {
                    self.gate.make(&chosen);
                    made.push(chosen);
                }
                Err(detour) => break Some(detour),
            }
        };
        self.gate.open();
        (made, detour)
    }

    async fn clear_stage(&self) -> Stage<'_> {
        let tables = onetime::kit::TABLES.iter().map(|table| table.name).chain(["effect"]);
        let clear = String::from_iter(tables.map(|table| format!("DELETE FROM {table};")));
        self.t.db.execute_unprepared(&clear).await.unwrap();
        let handles = self
            .pools
            .iter()
            .map(async |pool| Onetime::new(pool.clone(), Keyring::new([[7; 32]])?).await);
        Stage { t: self.t, gate: &self.gate, handles: try_join_all(handles).await.unwrap() }
    }
}

/// As when enough time has passed for others to take over.
pub async fn end_leases(t: &TestDb) {
    let statements = "UPDATE onetime_claims SET lease_until = 0 WHERE lease_until IS NOT NULL; \
        UPDATE onetime_outbox SET due_at = 0, lease_until = lease_until * 0 WHERE state = 'pending'";
    t.db.execute_unprepared(statements).await.unwrap();
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All { orders } => write!(f, "all {orders} orders"),
            Self::Sample { runs, estimated_orders } => {
                write!(f, "{runs} runs among about {estimated_orders:.0e} orders")
            }
        }
    }
}

impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, with the answers {:?}, after:", self.broken, self.answers)?;
        self.moves.iter().try_for_each(|made| writeln!(f, "  {made}"))
    }
}
