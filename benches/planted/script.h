// The job of both JavaScript engines.
static const char script[] =
    "var index = {}, total = 0;"
    "function Order(n) { this.id = n; this.lines = []; this.note = 'order ' + n; }"
    "for (var i = 0; i < 500; i++) {"
    "  var order = new Order(i);"
    "  for (var j = 0; j <= i % 4; j++) order.lines.push({ part: 'p' + (i * j % 50), price: j + 0.5 });"
    "  order.sum = (function (o) { return function () { return o.lines.length; }; })(order);"
    "  index['k' + i * 7 % 60] = order;"
    "  total += order.sum() + JSON.stringify(order.lines).split(',').length;"
    "}";
