//! Serves librdkafka's mock cluster on loopback until standard input ends, and prints its address. It keeps the last
//! 5 MiB of each partition.
//!
//! `mock_cluster PARTITIONS TOPIC…`

use rdkafka::mocking::MockCluster;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (cluster, mut arguments) = (MockCluster::new(1)?, std::env::args().skip(1));
    let partitions = arguments.next().unwrap_or_default().parse()?;
    arguments.try_for_each(|topic| cluster.create_topic(&topic, partitions, 1))?;
    println!("{}", cluster.bootstrap_servers());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}
