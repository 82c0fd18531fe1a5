// Usage: node in_node.js SCRIPT ARGUMENTS_AS_JSON
const { main } = await import(`./${process.argv[2]}`);
console.log(JSON.stringify({ result: await main(JSON.parse(process.argv[3])) }));
