package redact_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

func TestChinese(t *testing.T) {
	checkEverywhere(t, `
		用户：ada，支付密码：«k9Zq2x»，状态：失败
		{"访问令牌":"«k9Zq2x»","密码长度":8}
		密码＝«k9！Zq»；区域＝东
		密码：“«two words»”。
		初始密码为«hunter»，请修改
		新密码已重置为：«k9Zq2x»
		token是«k9Zq2xW7»请保管
		验证码【«4829»】十分钟内有效
		«482913»是您的验证码
		密码:«k9Zq2x»,用户:ada
		身份证号：«11010519491231002X»
		password: «我爱你»
		密码：«芝麻开门»
		密码：长度至少8位
		获取令牌失败：连接超时
		secret: 未配置
		密码123次错误
		用户11010519491231002X已注册`)
}

func TestMainlandMobileNumbers(t *testing.T) {
	checkEverywhere(t, `
		联系电话：139«00001→*****»234。
		用户139«00001→*****»234登录
		请拨打 139-«0000-1→****-*»234
		sending sms to 139«00001→*****»234
		＋86 1«39 0000 1→** **** *»234
		订单号13900001234已支付
		读取 13900001234 字节
		sms batch_id=13900001234
		offset 13900001234`)
}

func TestPasswordInOtherLanguages(t *testing.T) {
	for _, name := range []string{
		"contraseña", "Contraseña", "mot_de_passe", "motDePasse", "mot de passe", "Benutzerpasswort", "senha", "ПАРОЛЬ", "पासवर्ड", "পাসওয়ার্ড",
		"كلمة المرور", "كلمة_السر", "پاس ورڈ", "kata_sandi", "パスワード", "비밀번호", "密碼", "şifre", "mật khẩu",
	} {
		check(t, nil, strings.ReplaceAll(`
			n=1 KEY: «k9Zq2x»
			{"KEY":"«hunter»","n":1}`, "KEY", name))
	}
}

func TestPhoneOptions(t *testing.T) {
	check(t, nil, `
		phone=«12345» mobile=1
		{"tel":"«555-01»","fax":«4321→"[REDACTED]"»}
		{"phone":{"id":12345678,"country":65,"number":"91«2345→****»67"}}
		{"to":"13900001234"}`)
	check(t, must(redact.WithPhoneKeys("to", "收件人"), redact.WithPhoneDigits(3, 4)), `
		{"to":"139«0000→****»1234","收件人":"139«0000→****»1234"}
		to=91«2345→****»67`)
	check(t, must(redact.WithPhoneDigits(0, 0)), `call +«65 9123 4567→** **** ****»`)
	for _, digits := range [][2]int{{-1, 2}, {6, 6}} {
		if _, err := redact.New(redact.WithPhoneDigits(digits[0], digits[1])); err == nil {
			t.Errorf("WithPhoneDigits%v is accepted", digits)
		}
	}
}
