<?php
// Usage: php -S 127.0.0.1:9000 receive.php. NOTIFY_SECRET is the tenant's whsec_ secret.

function verified(string $body): bool
{
    $key = base64_decode(preg_replace('/^whsec_/', '', getenv('NOTIFY_SECRET')), true)
        ?: throw new Exception('NOTIFY_SECRET is unset or malformed');
    $id = $_SERVER['HTTP_WEBHOOK_ID'] ?? '';
    $sent = $_SERVER['HTTP_WEBHOOK_TIMESTAMP'] ?? '';
    $expected = 'v1,' . base64_encode(hash_hmac('sha256', "$id.$sent.$body", $key, true));
    foreach (explode(' ', $_SERVER['HTTP_WEBHOOK_SIGNATURE'] ?? '') as $signature) {
        if (hash_equals($expected, $signature)) {
            return abs(time() - (int) $sent) <= 300;
        }
    }
    return false;
}

http_response_code(500); // so that a failure below has the notification sent again
$body = file_get_contents('php://input'); // the bytes as they came: parse only after verifying
if (!verified($body)) {
    http_response_code(401);
    exit;
}
$job = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
// Update the order here, unless it has this version or a later one, and only then answer.
error_log(json_encode(['idempotency_key' => $job['idempotency_key'], 'state' => $job['state'], 'version' => $job['version']]));
http_response_code(204);
