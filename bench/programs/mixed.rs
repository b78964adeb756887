//! Two threads make, parse, count and store web logs, for as many seconds as the argument says.
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Result, Write};
use std::time::{Duration, Instant};

fn draw(state: &mut u64, limit: u64) -> u64 {
    *state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
    (*state >> 33) % limit
}

fn make_log(random: &mut u64) -> String {
    (0..2000)
        .map(|_| {
            let (user, item) = (draw(random, 5000), draw(random, 900));
            format!("{user} /items/{item} {}\n", draw(random, 1 << 20))
        })
        .collect()
}

fn rank(log: &str) -> Vec<String> {
    let mut totals: HashMap<String, (u64, BTreeSet<String>)> = HashMap::new();
    for line in log.lines() {
        let fields: Vec<&str> = line.split([' ', '/']).collect();
        let (bytes, users) = totals.entry(fields[3].to_owned()).or_default();
        *bytes += fields[4].parse::<u64>().unwrap();
        users.insert(fields[0].to_owned());
    }
    let mut items: Vec<_> = totals.into_iter().collect();
    items.sort_by(|a, b| b.1.cmp(&a.1));
    items.into_iter().map(|(item, _)| item).collect()
}

fn work(id: u64, end: Instant) -> Result<()> {
    let mut file = File::create(format!("top-{id}"))?;
    let mut random = id;
    while Instant::now() < end {
        for item in &rank(&make_log(&mut random))[..50] {
            writeln!(file, "{item}")?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let seconds = std::env::args().nth(1).unwrap().parse().unwrap();
    let end = Instant::now() + Duration::from_secs_f64(seconds);
    let other = std::thread::spawn(move || work(1, end));
    work(0, end)?;
    other.join().unwrap()
}
