<?php
// An rpc/encoded service, for `php -S`. At /front it only passes `buy` and `find` on, through
// SoapClient, to the port in the query.

ini_set('soap.wsdl_cache_enabled', '0');
const WSDL = __DIR__ . '/../../fixtures/library.wsdl';

class Library
{
    public function find($titles)
    {
        // All the books share one object, which PHP writes once and then refers to.
        $author = (object) ['name' => 'Ada & Co', 'born' => 1815];
        if (in_array('lost', $titles)) {
            throw new SoapFault('Client', 'no such book', null, (object) ['title' => 'lost'], 'Unknown');
        }
        $price = fn($title) => $title === 'free' ? 'nothing' : '9.50';
        return array_map(
            fn($title) => (object) ['title' => $title, 'price' => $price($title), 'author' => $author, 'tags' => str_split($title)],
            $titles
        );
    }

    public function buy($books, $options)
    {
        $prices = array_map(fn($book) => $book->price + ($book->maps ?? 0), $books);
        return array_sum($prices) - ($options['discount'] ?? 0);
    }

    public function count($shelves, $grid)
    {
        return ['shelves' => array_map('array_sum', $shelves), 'grid' => array_map('array_sum', $grid)];
    }

    public function mirror($value)
    {
        return $value;
    }
}

class Front
{
    private function client()
    {
        $version = $_GET['soap'] === '1.2' ? SOAP_1_2 : SOAP_1_1;
        return new SoapClient(WSDL, ['location' => 'http://127.0.0.1:' . (int) $_GET['port'] . '/', 'soap_version' => $version]);
    }

    public function find($titles)
    {
        return array_reverse($this->client()->find($titles));
    }

    public function buy($books, $options)
    {
        return $this->client()->buy([$books[0], $books[0]], $options);
    }
}

$server = new SoapServer(WSDL);
$server->setClass(str_starts_with($_SERVER['REQUEST_URI'], '/front') ? Front::class : Library::class);
$server->handle();
