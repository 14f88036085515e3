//! What a `tracing` subscriber hears.

use std::fmt::{Debug, Write};
use std::sync::Mutex;

use tilekiln::__private::Arg;
use tilekiln::{Device, Tensor};
use tilekiln_bundle::{Artifact, Guard};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::fixture::*;
use crate::process::with_environment;

/// A line for each span and event of the process.
static HEARD: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Listener;

/// Starts listening, for the rest of the process. The result takes the lines so far.
pub fn listen() -> impl Fn() -> Vec<String> {
    tracing::subscriber::set_global_default(Listener).unwrap();
    || std::mem::take(&mut *HEARD.lock().unwrap())
}

fn fields(line: &mut String) -> impl FnMut(&Field, &dyn Debug) {
    move |field, value| write!(line, " {field}={value:?}").unwrap()
}

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "tilekiln"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let (mut heard, mut line) = (HEARD.lock().unwrap(), span.metadata().name().to_owned());
        span.record(&mut fields(&mut line));
        heard.push(line);
        Id::from_u64(heard.len() as u64)
    }

    fn record(&self, span: &Id, values: &Record<'_>) {
        values.record(&mut fields(&mut HEARD.lock().unwrap()[span.into_u64() as usize - 1]));
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().level().to_string();
        event.record(&mut fields(&mut line));
        HEARD.lock().unwrap().push(line);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_span_holds_the_artifact_its_revision_and_the_reasons() {
    with_environment(&[("TILEKILN_DEVICE", &format!("cpu:{BASE}"))], || {
        let mut instance = vector_instance(vec![add_grid(0, 1)]);
        let main = &mut instance.artifacts[0];
        (main.origin.revision, main.assertions) = (0xabc, vec!["negative".into()]);
        let thin = Artifact { variant: "thin".into(), guards: vec![Guard::AtMost(dim(0), 1)], ..main.clone() };
        instance.artifacts.insert(0, thin);
        let (heard, device, kernel) = (listen(), Device::best().unwrap(), Built::new(vec![instance], &[("add", add)]));
        let (mut x, mut y) = (Tensor::<i32>::zeros(&device, [2]).unwrap(), Tensor::<i32>::zeros(&device, [2]).unwrap());
        let mut plan = device.record(|| kernel.launch(&[Arg::read(&x), Arg::write(&mut y)])).unwrap();
        plan.run().unwrap();
        kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap();
        x.write(&[-1, 0]).unwrap();
        kernel.launch(&[Arg::read(&x), Arg::write(&mut y)]).unwrap_err();

        let start = format!(r#"launch kernel="k" instance="" device="cpu:{BASE}""#);
        let choice = format!(
            r#"artifact="{BASE}/main" revision="0000000000000abc" passed_over="{BASE}/thin needs M to be at most 1, not 2""#
        );
        let expect = [
            format!("{start} runs=false {choice}"),
            format!(r#"plan device="cpu:{BASE}" launches=1"#),
            format!("{start} runs=true {choice}"),
            format!("{start} runs=true error=negative"),
        ];
        assert_eq!(heard(), expect);
    });
}
