// What a team would write instead of Weir: node server.js PORT REDIS_PORT
import Fastify from "fastify";
import Redis from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";

const [port, redisPort] = process.argv.slice(2).map(Number);
const redis = new Redis({ host: "127.0.0.1", port: redisPort, enableAutoPipelining: true });
const app = Fastify();

/** @type {Map<number, RateLimiterRedis>} */
const limiters = new Map();

/** @param {number} points @returns {RateLimiterRedis} */
function perMinute(points) {
  if (!limiters.has(points)) limiters.set(points, new RateLimiterRedis({ storeClient: redis, points, duration: 60 }));
  return limiters.get(points);
}

/** @param {import("fastify").FastifyRequest} request @returns {string} */
const keyOf = (request) => `${request.headers["weir-tenant"] ?? "default"}:${request.body.key}`;

app.post("/acquire", async (request) => {
  try {
    const state = await perMinute(request.body.limit).consume(keyOf(request));
    return { admitted: true, remaining: state.remainingPoints, retry_after: 0 };
  } catch (refusal) {
    if (refusal instanceof Error) throw refusal;
    return { admitted: false, remaining: 0, retry_after: refusal.msBeforeNext / 1000 };
  }
});

app.post("/claim", async (request) => {
  const stored = await redis.set(`claim:${keyOf(request)}`, "1", "EX", request.body.period, "NX");
  return { duplicate: stored === null };
});

// The receiver of Weir's webhook, in the dispatch measurement.
app.post("/hook", async () => ({}));

await app.listen({ host: "127.0.0.1", port });
console.log("listening");
