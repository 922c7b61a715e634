// Reads through `cachetail serve` with ioredis, and prints what it got as JSON.
const Redis = require("ioredis");

async function main(port, password) {
  const client = new Redis({ host: "127.0.0.1", port, password });
  const [[, user], [, exists]] = await client.pipeline().get("name:1").exists("name:1", "name:9000").exec();
  const many = await client.mget("name:2", "name:9000");
  const card = await client.hgetall("card:1");
  console.log(JSON.stringify([user, exists, many, card, (await client.get("name:9000")) === null]));
  await client.quit();
}

main(...process.argv.slice(1));
