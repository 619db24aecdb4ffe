//! Measures the serial and the parallel phase of reading each module on the command line.

use ecsel_ir::Body;
use ecsel_reader::{MetadataLevel, Scratch};
use std::time::{Duration, Instant};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for path in std::env::args().skip(1) {
        let (mut serial, mut parallel, mut count) = (Duration::MAX, Duration::MAX, 0);
        for _ in 0..5 {
            let input = Box::new(std::fs::read(&path)?);
            let start = Instant::now();
            let (module, bodies) = ecsel_reader::read(input)?;
            serial = serial.min(start.elapsed());
            let (start, mut body, mut scratch) = (Instant::now(), Body::default(), Scratch::default());
            count = 0;
            for index in 0..bodies.len() {
                bodies.decode(&module, index, MetadataLevel::BranchWeights, &mut body, &mut scratch)?;
                count += body.insts.len() - body.param_count;
            }
            parallel = parallel.min(start.elapsed());
        }
        let each = parallel.as_nanos() as usize / count.max(1);
        println!("{path}: module {serial:.2?}, bodies {parallel:.2?}, {count} instructions, {each} ns each");
    }
    Ok(())
}
