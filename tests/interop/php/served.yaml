components:
  library: {wsdl: ../../fixtures/library.wsdl, endpoint: "http://127.0.0.1:${port}/", soap: "${soap}"}
scenarios:
  references:
    steps:
      - call: library.find
        request: {titles: [ab, c]}
        response:
          books:
            - {title: ab, price: 9.5, author: {name: Ada & Co}, tags: [a, b]}
            - {title: c, author: {born: 1815, name: Ada & Co}, tags: {$count: 1}}
        assert: ["sum(books/item/price) = 19", "books/item[2]/author/born = 1815"]
  empty:
    steps:
      - {call: library.find, request: {titles: []}, response: {books: []}, exact: true}
  subtype-and-map:
    steps:
      - call: library.buy
        request:
          books:
            - {title: a, price: 1.5, author: null}
            - {"@xsi:type": Atlas, title: b, price: 2, author: {name: B}, maps: 10}
          options: {discount: 3, gift wrap: red}
        response: {total: 10.50}
  nested:
    steps:
      - call: library.count
        request: {shelves: [[1, 2], [], [4]], grid: [[1, 2, 3], [4, 5, 6]]}
        response: {value: {shelves: [3, 0, 4], grid: [6, 15]}}
  untyped:
    steps:
      - call: library.mirror
        request: {value: [a, {"@xsi:type": boolean, "#text": 1}, {"@xsi:type": Map, k: [v]}, {x: y}]}
        response: {value: [a, true, {k: [v]}, {x: y}]}
  fault:
    steps:
      - call: library.find
        request: {titles: [lost]}
        fault: {name: Unknown, code: Client, detail: {title: lost}}
  wrong-value:
    steps:
      - {call: library.find, request: {titles: [a, b]}, response: {books: [{}, {author: {born: 1816}}]}}
  wrong-type:
    steps:
      - {call: library.find, request: {titles: [free]}}
