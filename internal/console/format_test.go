package console

import "testing"

func TestPlainRevealsWhatCannotBeSeen(t *testing.T) {
	for text, want := range map[string]string{
		"Größe 10, 日本語, עברית\n\t🙂": "Größe 10, 日本語, עברית\n\t🙂",
		"a\u202eb\u2066\u200f":      `a\u202eb\u2066\u200f`,
		"\u200b\u200d\ufeff\u00ad":  `\u200b\u200d\ufeff\u00ad`,
		"1\u00a0000\u2028\r\x00":    `1\u00a0000\u2028\u000d\u0000`,
		"\u3164\u2800\ufe0f\u034f":  `\u3164\u2800\ufe0f\u034f`,
		"tag\U000e0041":             `tag\udb40\udc41`,
		"cut\xe6\x97":               "cut\ufffd",
	} {
		if got := plain(text); got != want {
			t.Errorf("plain(%+q) = %+q, want %+q", text, got, want)
		}
	}
}

func TestShort(t *testing.T) {
	for n, want := range map[int64]string{0: "0", 999: "999", 1000: "1k", 1500: "1.5k", 999_999: "1M", 25_000_000: "25M"} {
		if got := short(n); got != want {
			t.Errorf("short(%d) = %q, want %q", n, got, want)
		}
	}
}
