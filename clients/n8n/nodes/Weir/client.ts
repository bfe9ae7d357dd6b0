import { setTimeout as sleep } from 'node:timers/promises';
import { NodeApiError, NodeOperationError, jsonParse } from 'n8n-workflow';
import type { IDataObject, IExecuteFunctions, IN8nHttpFullResponse, JsonObject } from 'n8n-workflow';

/** Weir's own "not now", and what a proxy says when the replica behind it is gone. */
const RETRIED_STATUSES = [502, 503, 504];

class NoAnswer {
  constructor(
    readonly reason: string,
    /** Weir was holding the call, so it was there until a moment ago. */
    readonly wasHeld = false,
  ) {}
}

/** Calls Weir, and repeats a call whose outcome is unknown. The input's `request_id` makes that safe. */
export class Client {
  private constructor(
    private readonly n8n: IExecuteFunctions,
    private readonly url: string,
    private readonly retryForMs: number,
  ) {}

  static async connect(n8n: IExecuteFunctions): Promise<Client> {
    const { url, retryFor } = await n8n.getCredentials<{ url: string; retryFor: number }>('weirApi');
    const base = url.trim().replace(/\/+$/, '');
    if (!/^https?:\/\/./i.test(base)) {
      throw new NodeOperationError(n8n.getNode(), "The Weir credential's URL must start with http:// or https://");
    }
    return new Client(n8n, base, retryFor * 1000);
  }

  async call(operation: string, input: IDataObject): Promise<IDataObject> {
    const signal = this.n8n.getExecutionCancelSignal();
    let failingSince: number | undefined;
    for (let backOffMs = 100; ; backOffMs = Math.min(2 * backOffMs, 2000)) {
      const result = await this.attempt(operation, input);
      if (!(result instanceof NoAnswer)) return result;

      if (failingSince === undefined || result.wasHeld) failingSince = Date.now();
      if (Date.now() - failingSince >= this.retryForMs) {
        throw new NodeOperationError(this.n8n.getNode(), `Weir did not answer ${operation}: ${result.reason}`, {
          description: "Check the credential's URL, and Weir's /readyz. Retry On Fail repeats the call safely.",
        });
      }
      await sleep(backOffMs * (0.5 + Math.random()), undefined, { signal });
    }
  }

  /** Gives Weir's answer, or the reason why there is none yet. Throws if a repeat cannot help. */
  private async attempt(operation: string, input: IDataObject): Promise<IDataObject | NoAnswer> {
    let response: IN8nHttpFullResponse;
    try {
      response = await this.n8n.helpers.httpRequestWithAuthentication.call(this.n8n, 'weirApi', {
        method: 'POST',
        url: `${this.url}/v1/${operation}`,
        body: input,
        encoding: 'text',
        returnFullResponse: true,
        ignoreHttpStatusErrors: true,
      });
    } catch (error) {
      const { message, httpCode } = error as NodeApiError;
      return new NoAnswer(message, httpCode === '200');
    }

    const status = response.statusCode;
    const body = jsonParse<unknown>(String(response.body), { fallbackValue: null });
    const object = isObject(body) ? body : undefined;
    // Weir sends the 200 of a held call early, so only the whole object counts as an answer.
    if (status === 200) return object ?? new NoAnswer('the reply was not a complete JSON object');

    const message = String(object?.detail ?? `HTTP ${status}`);
    if (RETRIED_STATUSES.includes(status)) return new NoAnswer(message);
    throw new NodeApiError(this.n8n.getNode(), (object ?? {}) as JsonObject, {
      message: `Weir refused ${operation}: ${message}`,
      httpCode: String(status),
    });
  }
}

export function isObject(value: unknown): value is IDataObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
