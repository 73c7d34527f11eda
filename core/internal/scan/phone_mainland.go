package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// mainlandPhoneMatcher finds mobile numbers of mainland China, which are written
// with no country code: 1, a digit from 3 to 9, and nine more. Many IDs have that
// shape too, so the text around the number must show what it is.
var mainlandPhoneMatcher = matcher{
	detector: Phone,
	triggers: func(*Engine) []trigger {
		network := pattern{prefilter.Of("1"), prefilter.Range('3', '9'), set(digit)}
		gap := pattern{prefilter.Of(" -")}
		return notAfter(word,
			slices.Concat(network, run(digit, 8)),
			slices.Concat(network, gap, run(digit, 4), gap),
			slices.Concat(prefilter.Exact("86"), network, run(digit, 8)))
	},
	plausible: func(_ *Engine, s string, p int) bool { return mainlandNumberEnd(s, p) > p },
	match:     (*line).mainlandPhone,
}

const mainlandDigits = 11

// mainlandNumberEnd returns the end of the number at s[p], or p.
func mainlandNumberEnd(s string, p int) int {
	start := p
	if begins(s, p, "861") {
		start += len("86")
	}
	if at(s, start) != '1' || at(s, start+1) < '3' {
		return p
	}
	end := skipAtMost(s, start, mainlandDigits+1, digit)
	isGrouped := end == start+3 && start == p && oneOf(at(s, end), " -") && at(s, end+5) == s[end] &&
		skipAtMost(s, end+1, 5, digit) == end+5 && skipAtMost(s, end+6, 5, digit) == end+10
	switch {
	case isGrouped:
		return end + 10
	case end-start == mainlandDigits:
		return end
	}
	return p
}

func (l *line) mainlandPhone(p int) (readTo int) {
	s := l.s
	end := mainlandNumberEnd(s, p)
	if end == p || !standsAlone(s, p, end) || !showsPhone(s, p, end) {
		return p
	}
	from, to, quotes := l.bareNumber(p, end)
	l.starPhone(from, to, countDigits(s[from:to]), quotes)
	return end
}

var (
	phoneWords        = newWordSet(`sms mms phone mobile tel call calling called dial dialing texted whatsapp wechat otp`)
	chinesePhoneWords = strings.Fields(`手机 手機 电话 電話 短信 簡訊 拨打 致电 来电 呼叫 外呼 联系 号码 验证码`)
	// chineseIDWords name numbers that are neither phones nor cards.
	chineseIDWords = strings.Fields(`订单 訂單 单号 單號 编号 編號 流水 序号 序列号 批次 交易号 运单 工单 任务 请求号 时间 金额 大小 字节 毫秒 耗时 总数`)
)

// showsPhone reports whether the number s[start:end] is among Chinese text that
// does not call it something else, or follows a word about calls.
func showsPhone(s string, start, end int) bool {
	const reach = 48
	name := chineseNameBefore(s, start)
	after := skipAtMost(s, end, 1, blank)
	switch {
	case containsAnyWord(name, chinesePhoneWords):
		return true
	case containsAnyWord(name[max(0, len(name)-4*wideLen):], chineseIDWords), begins(s, after, "字节"), begins(s, after, "毫秒"):
		return false
	case name != "":
		return true
	}
	near := s[max(0, start-reach):start]
	last := backTo(near, len(near), 0, letter)
	if NamesID(near[wordStart(near, last):last]) {
		return false
	}
	if isHan(s, after) || containsAnyWord(near, chinesePhoneWords) {
		return true
	}
	for range 3 {
		first := wordStart(near, last)
		if phoneWords.has(near[first:last]) {
			return true
		}
		last = backTo(near, first, 0, letter)
	}
	return false
}

// chineseNameBefore returns the Chinese words right before s[i], or before a
// separator there.
func chineseNameBefore(s string, i int) string {
	const reach = 8 * wideLen
	end := i
	for range 4 {
		if isWideMark(s, end-wideLen) {
			end -= wideLen
		} else if end > 0 && (is(s[end-1], blank|quote|opener) || oneOf(s[end-1], ":=")) {
			end--
		}
	}
	start := end
	for end-start < reach && start >= wideLen && isHan(s, start-wideLen) {
		start -= wideLen
	}
	return s[start:end]
}
