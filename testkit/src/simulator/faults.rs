use tokio::sync::watch;

use super::{Answer, Call};

pub(super) enum Fault {
    Hold(Barrier),
    Replace(Box<Answer>),
    DropReply,
}

type Trigger = Box<dyn Fn(&Call) -> Option<Fault> + Send>;

/// The faults that wait for a request, each with the uses that it has left. A request meets the first that matches.
#[derive(Default)]
pub(super) struct Faults(Vec<(usize, Trigger)>);

impl Faults {
    pub(super) fn add(&mut self, times: usize, trigger: impl Fn(&Call) -> Option<Fault> + Send + 'static) {
        self.0.push((times, Box::new(trigger)));
    }

    pub(super) fn take(&mut self, call: &Call) -> Option<Fault> {
        self.0.retain(|(left, _)| *left > 0);
        self.0.iter_mut().find_map(|(left, trigger)| trigger(call).inspect(|_| *left -= 1))
    }
}

/// Holds replies back until it is released or dropped.
#[derive(Debug)]
#[must_use = "dropping a gate releases it"]
pub struct Gate(watch::Receiver<usize>);

impl Gate {
    pub(super) fn new() -> (Self, Barrier) {
        let (arrivals, gate) = watch::channel(0);
        (Self(gate), Barrier(arrivals))
    }

    /// Waits until a reply is held.
    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    /// Waits until `count` replies are held, or no more can come.
    pub async fn reached_by(&self, count: usize) {
        self.0.clone().wait_for(|held| *held >= count).await.ok();
    }

    /// Lets the replies go.
    pub fn release(self) {}
}

/// The simulator's side of a [`Gate`].
#[derive(Clone)]
pub(super) struct Barrier(watch::Sender<usize>);

impl Barrier {
    pub(super) async fn wait(self) {
        self.0.send_modify(|held| *held += 1);
        self.0.closed().await;
    }
}
