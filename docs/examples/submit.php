<?php
// Usage: php submit.php ORDER SKU
// Exits 0 with the job, 1 if it was refused, and 75 if that is not known: run it again later.

class Refused extends Exception {}
class NotKnown extends Exception {}

function submit(array $job): array
{
    $curl = curl_init(getenv('ONCEWARD_URL') . '/v1/jobs');
    curl_setopt_array($curl, [
        CURLOPT_POSTFIELDS => json_encode($job, JSON_THROW_ON_ERROR),
        CURLOPT_HTTPHEADER => ['Authorization: Bearer ' . getenv('ONCEWARD_TOKEN'), 'Content-Type: application/json'],
        CURLOPT_RETURNTRANSFER => true,
        CURLOPT_TIMEOUT => 5,
    ]);
    foreach ([0, 1, 2, 4, 8] as $pause) {
        sleep($pause);
        $answer = curl_exec($curl);
        $status = $answer === false ? 0 : curl_getinfo($curl, CURLINFO_RESPONSE_CODE);
        if ($status === 200 || $status === 202) {
            return json_decode($answer, true, flags: JSON_THROW_ON_ERROR);
        }
        if (in_array($status, [400, 409, 413, 422], true)) {
            throw new Refused($answer);
        }
    }
    throw new NotKnown(curl_error($curl) ?: "HTTP $status");
}

try {
    echo json_encode(submit([
        'idempotency_key' => "order-$argv[1]", // from the order, so every try and every later run has the same one
        'supplier' => 'demo',
        'payload' => ['sku' => $argv[2], 'quantity' => 1],
    ])), "\n";
} catch (Exception $error) {
    fwrite(STDERR, $error->getMessage() . "\n");
    exit($error instanceof Refused ? 1 : 75);
}
