//! Starts librdkafka's mock cluster on the loopback interface, prints its address, and serves until standard input
//! is closed. The mock keeps only the last 5 MiB of each partition.
//!
//! Usage: `mock_cluster PARTITIONS TOPIC…`

use rdkafka::mocking::MockCluster;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cluster = MockCluster::new(1)?;
    let mut arguments = std::env::args().skip(1);
    let partition_count = arguments.next().unwrap_or_default().parse()?;
    for topic in arguments {
        cluster.create_topic(&topic, partition_count, 1)?;
    }
    println!("{}", cluster.bootstrap_servers());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}
