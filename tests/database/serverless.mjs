// Neon's driver as an app has it. Node 20 needs the package for WebSockets.
import assert from 'node:assert/strict';
import { Client, NeonDbError, Pool, neon, neonConfig } from '@neondatabase/serverless';
import { drizzle } from 'drizzle-orm/neon-http';
import { migrate } from 'drizzle-orm/neon-http/migrator';
import { drizzle as drizzleOnPool } from 'drizzle-orm/neon-serverless';
import { pgTable, serial, text } from 'drizzle-orm/pg-core';
import ws from 'ws';

neonConfig.webSocketConstructor = ws;
const { DATABASE_URL, PGHOST, PGUSER, PGDATABASE } = process.env;
const sql = neon(DATABASE_URL);

const at = new Date(0);
assert.deepEqual(
  await sql`SELECT ${1}::int AS n, ${'é'} AS t, ${null}::text AS z, ${[1, 2]}::int[] AS a, ${{ k: true }}::jsonb AS j,
                   ${Buffer.from([0, 255])}::bytea AS b, ${at}::timestamptz AS at`,
  [{ n: 1, t: 'é', z: null, a: [1, 2], j: { k: true }, b: Buffer.from([0, 255]), at }],
);
const full = await sql.query('UPDATE orders SET total = total', [], { fullResults: true });
assert.deepEqual([full.command, full.rowCount], ['UPDATE', 2]);

const duplicate = () => sql`INSERT INTO users (email) VALUES ('ann@example.com')`;
await assert.rejects(duplicate(), { constructor: NeonDbError, code: '23505', constraint: 'users_email_key', table: 'users' });
await assert.rejects(sql.transaction([sql`DELETE FROM orders`, duplicate()]), { code: '23505' });
await assert.rejects(sql.transaction([sql`DELETE FROM orders`], { readOnly: true }), { code: '25006' });
assert.deepEqual(
  await sql.transaction([sql`SHOW transaction_isolation`, sql`SELECT count(*)::int FROM orders`], { isolationLevel: 'Serializable' }),
  [[{ transaction_isolation: 'serializable' }], [{ count: 2 }]],
);
await assert.rejects(sql`SELECT repeat('x', 70000000)`, /larger than 64 MiB/);
// No more than these: Node gives all their handshakes 10 s together, however busy the machine is.
assert.equal((await Promise.all(Array.from({ length: 32 }, () => sql`SELECT 1`))).length, 32);

for (const url of [`postgresql://${PGUSER}:x@${PGHOST}/${PGDATABASE}?sslmode=require`, `postgresql://neondb_owner:x@${PGHOST}/neondb`,
                   `postgresql://app:x@${PGHOST}/postgres?options=endpoint%3Dep-parent`]) {
  assert.deepEqual(await neon(url)`SELECT current_database() AS name`, [{ name: PGDATABASE }]);
  const client = new Client(url);
  await client.connect();
  assert.deepEqual((await client.query('SELECT current_database() AS name')).rows, [{ name: PGDATABASE }]);
  await client.end();
}
const headers = { 'Neon-Connection-String': 'postgresql://app:x@db.test/shop' };
const reply = await fetch('https://api.ams.internal/sql', { method: 'POST', headers, body: '{"query": "DELETE FROM notes"}' });
assert.equal((await reply.json()).rowCount, 1);

await migrate(drizzle(sql), { migrationsFolder: 'drizzle' });
const tags = pgTable('tags', { id: serial().primaryKey(), name: text() });
await drizzle(sql).insert(tags).values({ name: 'over HTTP' });
const pool = new Pool({ connectionString: DATABASE_URL });
await drizzleOnPool(pool).transaction(inner => inner.insert(tags).values({ name: 'x'.repeat(1e6) }));
await assert.rejects(drizzleOnPool(pool).transaction(async inner => { await inner.delete(tags); inner.rollback(); }));
await assert.rejects(pool.query('TABLE missing'), { code: '42P01' });
assert.deepEqual((await drizzleOnPool(pool).select().from(tags)).map(tag => tag.name.length), [9, 1e6]);
await pool.end();
console.log('all held');
